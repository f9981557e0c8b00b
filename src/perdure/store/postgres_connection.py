"""One PostgreSQL connection, as blocking calls that raise Perdure's errors."""

import asyncio
import functools
import os
import re
from collections.abc import Awaitable, Sequence
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlencode, urlsplit

import asyncpg

from perdure.core.errors import BadDatabase, Conflict, DiskFull, InvalidArgument, Unavailable
from perdure.store import schema
from perdure.store.tables import Row

T = TypeVar("T")

_CONNECT_SECONDS = 10
_SETTINGS = {
    # Every query here has an index. A plan cached while a table was tiny would not use it.
    "enable_seqscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "enable_bitmapscan": "off",
    "jit": "off",
    "default_transaction_isolation": "read committed",
}
# By SQLSTATE, or by its class.
_CONFLICTS = ("40001", "40P01", "23505", "55P03")
_NO_SPACE = ("53100",)
_AWAY = ("08", "53", "57", "58", "25006", "25P03")
_REFUSED = ("28", "3D", "42501")
# A child that let go of these would end its parent's sessions.
_inherited: list[object] = []


class Address:
    """A `postgresql://` URL. Its `schema` parameter is Perdure's, and the rest are libpq's."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            options = dict(parse_qsl(parts.query))
        except ValueError:
            raise InvalidArgument("the PostgreSQL URL is malformed") from None
        self.schema = options.pop("schema", "perdure")
        if not re.fullmatch(r"[a-z_][a-z0-9_]{0,62}", self.schema):
            raise InvalidArgument("a schema's name takes lower-case letters, digits and _")
        if url.count("@") > ("@" in parts.netloc):  # a password's part could pass for the host
            raise InvalidArgument(
                "the PostgreSQL URL is malformed; percent-encode any @, /, ? or # in its values"
            )
        self.dsn = f"{parts.scheme}://{parts.netloc}{parts.path}?{urlencode(options)}"
        host = parts.netloc.rpartition("@")[2]
        self.shown = f"postgresql://{host}{parts.path}?schema={self.schema}"  # no password


class Connection:
    """It connects at first use, and again after a failure. One thread uses it at a time."""

    def __init__(self, address: Address, settings: dict[str, str], seconds: float) -> None:
        self.address = address
        self.is_pooled: bool | None = None
        self.in_transaction = False
        self._settings = _SETTINGS | settings
        self._seconds = seconds
        self._loop: asyncio.AbstractEventLoop | None = None
        self._connection: Any = None
        self._owner = os.getpid()

    def __del__(self) -> None:
        if self._owner != os.getpid():
            _inherited.append((self._loop, self._connection))

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        """Takes the SQL that SQLite does too."""
        return self.fetch(_translate(sql, self.address.schema), values)

    def fetch(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        connection = self.open()
        if self.is_pooled and not self.in_transaction:
            self.begin()
        return list(map(tuple, self._run(connection.fetch(sql, *values))))

    def execute(self, script: str) -> None:
        self._run(self.open().execute(script))

    def begin(self, then: str = "") -> None:
        self.open()
        # Behind a pooler, the next transaction may be on another session.
        setup = self._set("SET LOCAL") if self.is_pooled else ""
        self.in_transaction = True
        self.execute(f"BEGIN ISOLATION LEVEL READ COMMITTED; {setup} {then}")

    def end(self, how: str) -> None:
        if self.in_transaction:
            self.in_transaction = False
            # Not through `open`: a new session would take a COMMIT, with nothing to commit.
            if self._run(self._connection.execute(how)) != how:
                raise RuntimeError("a statement failed, so its transaction was rolled back")

    def _set(self, command: str) -> str:
        return "".join(f"{command} {name} = '{value}';" for name, value in self._settings.items())

    def open(self) -> Any:
        if (
            self._connection is not None
            and self._connection.is_closed()
            and not self.in_transaction
        ):
            self.close()
        if self._connection is None:
            self._connection = self._run(self._connect())
        return self._connection

    async def _connect(self) -> Any:
        # A pooler in transaction mode does not keep prepared statements, so look before using any.
        try:
            connection = await asyncpg.connect(
                self.address.dsn,
                timeout=_CONNECT_SECONDS,
                command_timeout=self._seconds,
                statement_cache_size=500 if self.is_pooled is False else 0,
                max_cacheable_statement_size=0,
                server_settings={"application_name": "perdure"},
            )
        except (asyncpg.ClientConfigurationError, asyncpg.UndefinedObjectError) as error:
            raise BadDatabase(f"cannot open {self.address.shown}: {error}") from None
        except ValueError:  # its text could quote the password
            raise BadDatabase(f"cannot open {self.address.shown}: the URL is malformed") from None
        try:
            pid, syncs = await connection.fetchrow(  # type: ignore[misc]
                "SELECT pg_backend_pid(), current_setting('synchronous_commit')"
            )
            # Set even if it is right, since a reload of the server's settings could turn it off.
            self._settings["synchronous_commit"] = "on" if syncs == "off" else syncs
            expected, self.is_pooled = self.is_pooled, pid != connection.get_server_pid()
            if (expected is False) == self.is_pooled:
                await connection.close()
                return await self._connect()
            if not self.is_pooled:
                await connection.execute(self._set("SET"))
        except BaseException:
            connection.terminate()
            raise
        return connection

    def _run(self, work: Awaitable[T]) -> T:
        try:
            return self._wait(work)
        except asyncpg.PostgresError as error:
            state = error.sqlstate or ""
            if state.startswith(_CONFLICTS):
                raise Conflict(error.message, is_wait=state in ("40P01", "55P03")) from None
            if state.startswith(_NO_SPACE):
                raise DiskFull(f"the disk that holds {self.address.shown} is full") from None
            if state.startswith(_REFUSED):
                raise BadDatabase(f"cannot use {self.address.shown}: {error.message}") from None
            if not state.startswith(_AWAY):
                raise
            cause: Exception = error
        except (OSError, asyncpg.InterfaceError, asyncpg.InternalClientError) as error:
            if isinstance(error, ValueError):  # a parameter is wrong, and the connection is not
                raise
            cause = error
        self.close()
        reason = str(cause).partition("\n")[0] or "it did not answer"
        raise Unavailable(f"cannot reach {self.address.shown}: {reason}")

    def _wait(self, work: Awaitable[T]) -> T:
        if self._loop is None:
            self._loop = asyncio.SelectorEventLoop()
        # The first and the last call can come from a thread that is running a loop of its own.
        outer = asyncio._get_running_loop()
        asyncio._set_running_loop(None)
        try:
            return self._loop.run_until_complete(work)
        finally:
            asyncio._set_running_loop(outer)

    def close(self) -> None:
        connection, self._connection, self.in_transaction = self._connection, None, False
        if connection is not None:
            connection.terminate()
        if self._loop is not None:
            self._wait(_cancel_the_rest())
            self._loop.close()
            self._loop = None


async def _cancel_the_rest() -> None:
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, asyncio.sleep(0), return_exceptions=True)


@functools.lru_cache(maxsize=1024)
def _translate(sql: str, schema_name: str) -> str:
    # Tables are named in full, since a pooler does not keep a search path.
    tables = "|".join(schema.TABLE_NAMES)
    named = re.sub(rf"\b(FROM|JOIN|INTO|UPDATE) ({tables})\b", rf'\1 "{schema_name}".\2', sql)
    return re.sub(r"\?(\d+)", r"$\1", named)
