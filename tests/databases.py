"""The databases that behaviour tests run on. A test that takes `database` runs on each."""

import asyncio
import atexit
import functools
import itertools
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import apsw
import asyncpg
import pytest

from benchmarks.postgres_server import postgres_server
from perdure.store import open_database

_schema_numbers = itertools.count()


@functools.cache
def postgres_url():
    """A throwaway cluster, one for each test process."""
    stack = ExitStack()
    atexit.register(stack.close)
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    return stack.enter_context(postgres_server(folder, durable=False))[0]


class _Database:
    def open(self):
        return open_database(self.url)

    def count(self, table):
        return self.sql(f"SELECT count(*) FROM {table}")[0][0]


class SqliteFile(_Database):
    def __init__(self, path):
        self.url = self.path = str(path)

    def sql(self, statement):
        """Runs on a connection of its own, so it sees only what is committed."""
        with closing(apsw.Connection(self.path)) as connection:
            return connection.execute(statement).fetchall()


class PostgresSchema(_Database):
    def __init__(self, server=None):
        self.server = server or postgres_url()
        self.schema = f"test_{next(_schema_numbers)}"
        self.url = f"{self.server}?schema={self.schema}"

    def sql(self, statement):
        async def run():
            settings = {"search_path": self.schema}
            connection = await asyncpg.connect(self.server, server_settings=settings)
            try:
                return [tuple(row) for row in await connection.fetch(statement)]
            finally:
                await connection.close()

        with ThreadPoolExecutor(1) as thread:  # the caller may be in an event loop
            return thread.submit(asyncio.run, run()).result()


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    return SqliteFile(tmp_path / "perdure.db") if request.param == "sqlite" else PostgresSchema()


only_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)
only_postgres = pytest.mark.parametrize("database", ["postgresql"], indirect=True)
