"""One PostgreSQL connection, as blocking calls that raise Perdure's errors.

It drives libpq through psycopg's low-level API, since cursors have no deadlines.
"""

import functools
import re
import select
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.adapt import Transformer
from psycopg.pq import ConnStatus, ExecStatus, Format
from psycopg.pq.abc import PGconn, PGresult

from perdure.core.errors import BadDatabase, Conflict, DiskFull, InvalidArgument, Unavailable
from perdure.store import schema
from perdure.store.postgres import parameters
from perdure.store.postgres.address import Address
from perdure.store.tables import Row

_SETTINGS = {
    # Every query here has an index. A plan cached while a table was tiny would not use it.
    "enable_seqscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "enable_bitmapscan": "off",
    "jit": "off",
    "default_transaction_isolation": "read committed",
}
_MOST_PREPARED = 500
_CHECK_MILLISECONDS = 50
_CANCEL_SECONDS = 2
# By SQLSTATE, or by its class.
_CONFLICTS = ("40001", "40P01", "23505", "55P03")
_WAITS = ("40P01", "55P03")
_NO_SPACE = ("53100",)
_AWAY = ("08", "53", "57", "58", "25006", "25P03")
_REFUSED = ("28", "3D", "42501")
_UNSTORABLE = ("54000", "22P05")  # too long for an index, or not in the database's encoding


class Connection:
    """It connects at first use, and again after a failure. One thread uses it at a time."""

    def __init__(self, address: Address, settings: dict[str, str], seconds: float) -> None:
        """`seconds` is the longest that the server may be silent."""
        self.address = address
        self.is_pooled = False
        self.in_transaction = False
        self.groups_statements = False  # into one transaction, until `end`
        # Called while a statement runs. If it raises, the statement is cancelled.
        self.check: Callable[[], None] | None = None
        self._settings = _SETTINGS | settings
        self._seconds = seconds
        self._session: psycopg.Connection[Any] | None = None
        self._prepared: dict[str, bytes] = {}
        self._results: list[PGresult] = []

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        """Takes the SQL that SQLite does too."""
        return self.fetch(_translate(sql, self.address.schema), values)

    def fetch(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        link = self.open()
        if (self.is_pooled or self.groups_statements) and not self.in_transaction:
            self.begin()
        data, formats = parameters.encode(values)
        with self._errors():
            if self.is_pooled:  # which does not keep prepared statements
                link.send_query_params(sql.encode(), data, None, formats, Format.BINARY)
            else:
                name = self._prepared.get(sql) or self._prepare(link, sql)
                link.send_query_prepared(name, data, formats, Format.BINARY)
            return self._rows(self._wait(link))

    def _prepare(self, link: PGconn, sql: str) -> bytes:
        if len(self._prepared) >= _MOST_PREPARED:
            self.execute("DEALLOCATE ALL")
            self._prepared.clear()
        name = b"s%d" % len(self._prepared)
        link.send_prepare(name, sql.encode())
        self._wait(link)
        self._prepared[sql] = name
        return name

    def _rows(self, result: PGresult) -> list[Row]:
        self._loader.set_pgresult(result)
        try:
            return self._loader.load_rows(0, result.ntuples, tuple)
        finally:
            self._loader.set_pgresult(None)  # it may be large

    def execute(self, script: str) -> None:
        self._execute(self.open(), script)

    def _execute(self, link: PGconn, script: str) -> PGresult:
        with self._errors():
            link.send_query(script.encode())
            return self._wait(link)

    def start(self, script: str) -> None:
        """Sends a script and does not wait. Nothing else is sent until `finished` has its rows."""
        link = self.open()
        with self._errors():
            link.send_query(script.encode())

    def finished(self) -> list[Row] | None:
        """The rows of the script's last statement, or None while it runs."""
        assert self._session is not None
        with self._errors():
            result = self._receive(self._session.pgconn)
            return None if result is None else self._rows(result)

    def begin(self, then: str = "") -> None:
        link = self.open()
        # Behind a pooler, the next transaction may be on another session.
        setup = self._set("SET LOCAL") if self.is_pooled else ""
        self.in_transaction = True
        self._execute(link, f"BEGIN ISOLATION LEVEL READ COMMITTED; {setup} {then}")

    def end(self, how: str) -> None:
        if self.in_transaction and self._session is not None:
            self.in_transaction = False
            # Not through `open`: a new session would take a COMMIT, with nothing to commit.
            if self._execute(self._session.pgconn, how).command_status != how.encode():
                raise RuntimeError("a statement failed, so its transaction was rolled back")

    def _set(self, command: str) -> str:
        return "".join(f"{command} {name} = '{value}';" for name, value in self._settings.items())

    def open(self) -> PGconn:
        if self._session is not None:
            return self._session.pgconn
        self._session = self.address.connect()
        self._loader = Transformer(self._session)
        link = self._session.pgconn
        try:
            about = "SELECT pg_backend_pid(), current_setting('synchronous_commit')"
            [(pid, syncs)] = self._rows(self._execute(link, about))
            # Set even if it is right, since a reload of the server's settings could turn it off.
            self._settings["synchronous_commit"] = "on" if syncs == "off" else syncs
            self.is_pooled = pid != link.backend_pid
            if not self.is_pooled:
                self._execute(link, self._set("SET"))
        except BaseException:
            self.close()
            raise
        return link

    def _receive(self, link: PGconn) -> PGresult | None:
        """The last result, once the server has sent them all."""
        link.consume_input()
        while not link.is_busy():
            if (result := link.get_result()) is None:
                last, self._results = self._results[-1], []
                if last.status == ExecStatus.FATAL_ERROR:
                    raise psycopg.errors.error_from_result(last)
                return last
            self._results.append(result)
        return None

    def _wait(self, link: PGconn) -> PGresult:
        poller, heard_at = select.poll(), time.monotonic()
        while True:
            poller.register(link.socket, select.POLLIN | (select.POLLOUT if link.flush() else 0))
            try:
                if poller.poll(_CHECK_MILLISECONDS):
                    heard_at = time.monotonic()
                elif time.monotonic() - heard_at > self._seconds:
                    raise psycopg.OperationalError("it did not answer")
                elif self.check is not None:
                    self.check()
            except BaseException:
                self._cancel()
                raise
            if (result := self._receive(link)) is not None:
                return result

    def _cancel(self) -> None:
        """The session ends too, so that a late cancellation cannot hit another statement."""
        assert self._session is not None
        with suppress(psycopg.Error):
            self._session.cancel_safe(timeout=_CANCEL_SECONDS)
        self.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            state, shown = error.sqlstate or "", self.address.shown
            reason = str(error).partition("\n")[0]
            is_lost = self._session is None or self._session.pgconn.status != ConnStatus.OK
            if state.startswith(_NO_SPACE) and not is_lost:
                raise DiskFull(f"the disk that holds {shown} is full") from None
            if is_lost or not state or state.startswith(_AWAY):
                self.close()
                raise Unavailable(f"cannot reach {shown}: {reason}") from None
            if state.startswith(_CONFLICTS):
                raise Conflict(reason, is_wait=state in _WAITS) from None
            if state.startswith(_REFUSED):
                raise BadDatabase(f"cannot use {shown}: {reason}") from None
            if state.startswith(_UNSTORABLE):
                raise InvalidArgument(f"{shown} cannot store this: {reason}") from None
            raise

    def close(self) -> None:
        session, self._session, self.in_transaction = self._session, None, False
        self._prepared, self._results = {}, []
        if session is not None:
            session.close()


@functools.lru_cache(maxsize=1024)
def _translate(sql: str, schema_name: str) -> str:
    # Tables are named in full, since a pooler does not keep a search path.
    tables = "|".join(schema.TABLE_NAMES)
    named = re.sub(rf"\b(FROM|JOIN|INTO|UPDATE) ({tables})\b", rf'\1 "{schema_name}".\2', sql)
    return re.sub(r"\?(\d+)", r"$\1", named)
