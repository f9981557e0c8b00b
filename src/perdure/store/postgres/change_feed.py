"""How a process learns what others have changed, and what time the database has.

Each commit adds a row of news to `changes`, under its transaction's id. A reader asks for the rows
that its last snapshot could not see, so it misses none, in whatever order they commit. Unlike
NOTIFY, that takes no lock, and it passes through a pooler. The news only says where to look again:
the check at commit is what keeps batches right.
"""

import secrets
import time
from collections.abc import Sequence
from typing import Any

import msgspec

from perdure.core.time import MILLISECOND, SECOND, Instant
from perdure.store.news import News
from perdure.store.schema import check_unchanged

_WAIT_STEP_SECONDS = 0.025
_SHARED_SECONDS = 10
_CLOCK_TOLERANCE = 10 * MILLISECOND
_LONGEST_GAP = 5 * SECOND  # between two looks; after more, rows may have been removed
_KEPT = 20 * SECOND
_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(News).decode


class ChangeFeed:
    def __init__(self, schema: str) -> None:
        self.news = News(is_unknown=True)  # until the engine takes it
        self.has_mail = False
        self.looked_at = 0.0
        self._schema = f'"{schema}"'
        self._writer = secrets.randbits(63)
        self._next_id = 2**62  # of the first transaction that the last look could not see
        self._open_ids: list[int] = []  # and of earlier ones that had not ended
        self._their_time = self._pruned_at = self._clock_offset = self._asked_at = 0
        self._shared_until = time.monotonic() + 1  # others may be starting at the same moment

    def now(self) -> Instant:
        return time.time_ns() // 1000 + self._clock_offset

    def tell(self, news: News, values: list[Any]) -> str:
        """A statement that still lacks its WHERE clause."""
        values += self._writer, _encode(news)
        last = len(values)
        return f"INSERT INTO {self._schema}.changes (writer, news) SELECT ${last - 1}, ${last}"

    def ask(self, values: list[Any]) -> str:
        """Columns for any statement that is about to be sent. `take` wants their values."""
        values += self._writer, self._next_id, self._open_ids
        self._asked_at, schema, last = time.time_ns() // 1000, self._schema, len(values)
        return (
            f"ARRAY({self._unseen(f'${last - 2}', f'${last - 1}', f'${last}')}),"
            " txid_current_snapshot()::text,"
            " (extract(epoch FROM clock_timestamp()) * 1e6)::bigint,"
            f" EXISTS (SELECT FROM {schema}.inbox WHERE reason IS NULL),"
            f" (SELECT version FROM {schema}.format)"
        )

    def _unseen(self, writer: object, next_id: object, open_ids: str) -> str:
        others = f"SELECT news FROM {self._schema}.changes WHERE writer <> {writer} AND"
        return f"{others} xid >= {next_id} UNION ALL {others} xid = ANY({open_ids}::bigint[])"

    def wait(self, seconds: float) -> str:
        """A script that ends once there is news, or after that long. It is one transaction."""
        has_news = (
            f"EXISTS ({self._unseen(self._writer, self._next_id, f'ARRAY{self._open_ids}')})"
            f" OR EXISTS (SELECT FROM {self._schema}.inbox WHERE reason IS NULL)"
        )
        return (
            f"DO $$ BEGIN FOR turn IN 1..{round(seconds / _WAIT_STEP_SECONDS)} LOOP"
            f" EXIT WHEN {has_news}; PERFORM pg_sleep({_WAIT_STEP_SECONDS}); END LOOP; END $$"
        )

    def take(self, row: Sequence[Any]) -> None:
        told, snapshot, theirs, self.has_mail, version = row[-5:]
        check_unchanged(version, "the database")
        now = time.time_ns() // 1000
        if abs(theirs - now - self._clock_offset) > _CLOCK_TOLERANCE + now - self._asked_at:
            self._clock_offset = theirs - (self._asked_at + now) // 2
        _, next_id, open_ids = snapshot.split(":")
        # Ids go back when a standby that was behind takes over.
        if int(next_id) < self._next_id or theirs - self._their_time > _LONGEST_GAP:
            self.news.is_unknown = True
        for news in told:
            self.news.add(_decode(news))
        if told:
            self.note_others()
        self._next_id, self._open_ids = int(next_id), [int(id) for id in open_ids.split(",") if id]
        self._their_time, self.looked_at = theirs, time.monotonic()

    def pruning(self) -> tuple[str, list[Any]] | None:
        """A statement that removes old rows, when one is due."""
        if abs(self._their_time - self._pruned_at) < _KEPT // 4:
            return None
        self._pruned_at, table = self._their_time, f"{self._schema}.changes"
        old = f"SELECT ctid FROM {table} WHERE at < to_timestamp($1) FOR UPDATE SKIP LOCKED"
        before = (self._their_time - _KEPT) / SECOND
        return f"DELETE FROM {table} WHERE ctid = ANY(ARRAY({old}))", [before]

    def note_others(self) -> None:
        self._shared_until = time.monotonic() + _SHARED_SECONDS

    def is_shared(self) -> bool:
        return time.monotonic() < self._shared_until
