"""PostgreSQL as providers and administrators set it up."""

import socket
import uuid
from urllib.parse import urlsplit

import psycopg
import pytest

import perdure
from tests.databases import postgres_url


@perdure.activity
async def echo(text: str) -> str:
    return text


async def works(url, text="a"):
    async with perdure.connect(url, retry_for=20) as client, perdure.Worker(client, [echo]):
        return await client.run(echo.options(id=text), text) == text


def new_database(options="", then=None):
    name = f"db_{uuid.uuid4().hex}"
    with psycopg.connect(postgres_url(), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} {options}")
    url = urlsplit(postgres_url())._replace(path=name).geturl()
    if then:
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(then)
    return url


async def test_a_url_takes_libpqs_parameters():
    assert await works(f"{new_database()}?connect_timeout=5&keepalives=1&channel_binding=prefer")


async def test_a_database_may_publish_all_its_tables():
    assert await works(new_database(then="CREATE PUBLICATION everything FOR ALL TABLES"))


async def test_a_database_that_cannot_hold_every_name_is_refused():
    url = new_database("ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    with pytest.raises(perdure.Error, match="LATIN1"):
        await works(url)


async def test_a_silent_first_host_is_passed_over():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hosts = f"@127.0.0.1:{silent.getsockname()[1]},"
        assert await works(new_database().replace("@", hosts) + "?connect_timeout=2")
