"""Starts within the application's transaction, through each library that has one."""

import asyncio
import sqlite3
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from urllib.parse import urlsplit

import asyncpg
import psycopg
import pytest
import sqlalchemy
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

import perdure
from perdure.core.errors import PermissionDenied
from tests.databases import PostgresSchema
from tests.serving import ServerProcess


@perdure.activity
async def greet(name: str) -> str:
    return f"hello {name}"


@perdure.workflow
async def welcome(name: str) -> str:
    return await perdure.run(greet, name) + "!"


class Abort(Exception):
    pass


@pytest.fixture
def database():
    return PostgresSchema()


@pytest.fixture
async def client(database):
    async with perdure.connect(database.url) as client, perdure.Worker(client, [greet, welcome]):
        yield client


@asynccontextmanager
async def in_asyncpg(url):
    async with asyncpg.create_pool(url, min_size=1) as pool, pool.acquire() as connection:  # noqa: SIM117
        async with connection.transaction():
            yield connection


@asynccontextmanager
async def in_async_psycopg(url):
    async with await psycopg.AsyncConnection.connect(url) as connection:
        yield connection


@asynccontextmanager
async def in_async_sqlalchemy(url):
    engine = create_async_engine(url.replace("://", "+asyncpg://"), poolclass=sqlalchemy.NullPool)
    async with AsyncSession(engine) as session, session.begin():
        yield session


def in_sqlalchemy_core(url):
    url = url.replace("://", "+psycopg://")
    return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin()


@contextmanager
def in_sqlalchemy(url):
    with in_sqlalchemy_core(url) as connection, Session(connection) as session, session.begin():
        yield session


@contextmanager
def in_django(url):
    from django import db, setup
    from django.conf import settings
    from django.db import transaction

    if not settings.configured:
        parts = urlsplit(url)
        place = {"HOST": parts.hostname, "PORT": parts.port, "USER": parts.username}
        default = {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres", **place}
        settings.configure(DATABASES={"default": default})
        setup()
    with closing(db.connection), transaction.atomic():
        yield db.connection


async def check_only_the_commit_counts(client, committed, rolled_back):
    assert [await handle.result() for handle in committed] == ["hello ann", "hello bo!"]
    with pytest.raises(perdure.NotFound) as caught:
        await rolled_back.result()
    assert "rolled back" in caught.value.__notes__[0]
    assert await client.count() == 2


@pytest.mark.parametrize("begin", [in_asyncpg, in_async_psycopg, in_async_sqlalchemy])
async def test_async_connections(client, database, begin):
    with suppress(Abort):
        async with begin(database.server) as connection:
            lost = await client.within(connection).start(greet, "nobody")
            raise Abort
    async with begin(database.server) as connection:
        within = client.within(connection)
        handles = [await within.start(greet, "ann"), await within.start(welcome, name="bo")]
        assert await client.count() == 0
    await check_only_the_commit_counts(client, handles, lost)


@pytest.mark.parametrize("begin", [psycopg.connect, in_sqlalchemy, in_sqlalchemy_core, in_django])
async def test_blocking_connections(client, database, begin):
    def application():
        with perdure.connect_sync(database.url) as blocking:
            with suppress(Abort), begin(database.server) as connection:
                lost = blocking.within(connection).start(greet, "nobody")
                raise Abort
            with begin(database.server) as connection:
                within = blocking.within(connection)
                handles = [within.start(greet, "ann"), within.start(welcome, "bo")]
                assert blocking.count() == 0
            assert [handle.result() for handle in handles] == ["hello ann", "hello bo!"]
            with pytest.raises(perdure.NotFound):
                lost.result()

    await asyncio.to_thread(application)
    assert await client.count() == 2


async def test_through_a_server_and_a_savepoint(client, database):
    with ServerProcess(database.url) as server:
        async with perdure.connect(f"grpc://{server.address}") as remote:
            async with in_asyncpg(database.server) as connection:
                within = remote.within(connection)
                handles = [await within.start(greet, "ann"), await within.start(welcome, "bo")]
                with suppress(Abort):
                    async with connection.transaction():
                        lost = await within.start(greet, "nobody")
                        raise Abort
            await check_only_the_commit_counts(remote, handles, lost)


async def test_a_taken_id_follows_if_exists(client, database):
    await client.run(greet.options(id="once"), "first")
    await client.start(greet.options(id="open", delay=3600), "first")
    async with in_asyncpg(database.server) as connection:
        within = client.within(connection)
        reused = await within.start(greet.options(id="once", if_exists="reuse"), "second")
        refused = await within.start(greet.options(id="open"), "second")

    assert await reused == "hello first"
    with pytest.raises(perdure.WrongState, match=r"greet \(id open\) could not start: .*already"):
        await refused
    assert database.sql("SELECT id, type FROM inbox") == [("open", "greet")]


@pytest.mark.parametrize("has_perdure_too", [False, True])
async def test_another_database_is_refused(client, database, has_perdure_too):
    database.sql(f"CREATE DATABASE {database.schema}")
    other = f"{database.server.rpartition('/')[0]}/{database.schema}"
    if has_perdure_too:
        async with perdure.connect(f"{other}?schema={database.schema}"):
            pass
    with pytest.raises(perdure.InvalidArgument, match="not to Perdure's database"):
        async with in_async_sqlalchemy(other) as connection:
            await client.within(connection).start(greet, "ann")


async def test_a_restart_of_postgresql_is_noticed(client, database):
    async with in_asyncpg(database.server) as connection:
        await client.within(connection).start(greet, "ann")
        client._connection.inbox.whereabouts = "postgres since 1"
        handle = await client.within(connection).start(greet, "bo")
    assert await handle == "hello bo"


async def test_a_role_needs_only_the_rights_that_the_error_names(client, database):
    async def start():
        async with in_asyncpg(database.server.replace("postgres@", f"{role}@")) as connection:
            return await client.within(connection).start(greet, "ann")

    database.sql(f"CREATE ROLE {(role := database.schema)} LOGIN")
    with pytest.raises(PermissionDenied) as caught:
        await start()
    for grant in str(caught.value).partition("run: ")[2].split(";"):
        database.sql(grant.replace("TO role", f"TO {role}"))
    assert await (await start()) == "hello ann"


async def test_slips_are_named(client, database, embedded):
    async with asyncpg.create_pool(database.server, min_size=1) as pool:
        with pytest.raises(TypeError, match=r"not a asyncpg\.pool\.Pool"):
            client.within(pool)
        async with pool.acquire() as connection:
            with pytest.raises(perdure.WrongState, match="SQLite file"):
                await embedded.within(connection).start(greet, "ann")
            with pytest.raises(TypeError, match="is async"):
                perdure.connect_sync(database.url).within(connection)
    with psycopg.connect(database.server) as blocking, pytest.raises(TypeError, match="_sync"):
        client.within(blocking)
    with closing(sqlite3.connect(":memory:")) as file, pytest.raises(TypeError, match="PostgreSQL"):
        client.within(file)
    with pytest.raises(perdure.InvalidArgument, match="is to sqlite"):
        client.within(Session(sqlalchemy.create_engine("sqlite://")))
