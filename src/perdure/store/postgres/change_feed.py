"""How a process learns that others have written, and what time the database has.

Each writer advances a sequence after its commit. Unlike NOTIFY, that takes no lock, and it passes
through a pooler. It is only a hint: the check at commit is what keeps batches right.
"""

import time
from collections.abc import Sequence
from typing import Any

from perdure.core.time import MILLISECOND, Instant
from perdure.store.schema import check_unchanged

_WAIT_STEP_SECONDS = 0.025
_SHARED_SECONDS = 10
_CLOCK_TOLERANCE = 10 * MILLISECOND


class ChangeFeed:
    def __init__(self, schema: str) -> None:
        self.is_owed = False  # for a commit that is over
        self.has_changed = True
        self.has_mail = False
        self.looked_at = 0.0
        self._schema = f'"{schema}"'
        self._value: int | None = None
        self._clock_offset = self._asked_at = 0
        self._shared_until = 0.0

    def now(self) -> Instant:
        return time.time_ns() // 1000 + self._clock_offset

    def ask(self, values: list[Any]) -> str:
        """Columns for any statement that is about to be sent. `take` wants their values."""
        values.append(self.is_owed)
        self._asked_at, schema = time.time_ns() // 1000, self._schema
        return (
            f"CASE WHEN ${len(values)} THEN nextval('{schema}.pulse')"
            f" ELSE (SELECT last_value FROM {schema}.pulse) END,"
            " (extract(epoch FROM clock_timestamp()) * 1e6)::bigint,"
            f" EXISTS (SELECT FROM {schema}.inbox WHERE reason IS NULL),"
            f" (SELECT version FROM {schema}.format)"
        )

    def wait(self, seconds: float) -> str:
        """A script that ends once there is news, or after that long. It is one transaction."""
        has_news = (
            f"(SELECT last_value FROM {self._schema}.pulse) <> {self._value}"
            f" OR EXISTS (SELECT FROM {self._schema}.inbox WHERE reason IS NULL)"
        )
        return (
            f"DO $$ BEGIN FOR turn IN 1..{round(seconds / _WAIT_STEP_SECONDS)} LOOP"
            f" EXIT WHEN {has_news}; PERFORM pg_sleep({_WAIT_STEP_SECONDS}); END LOOP; END $$"
        )

    def take(self, row: Sequence[Any]) -> None:
        value, theirs, self.has_mail, version = row[-4:]
        check_unchanged(version, "the database")
        now = time.time_ns() // 1000
        if abs(theirs - now - self._clock_offset) > _CLOCK_TOLERANCE + now - self._asked_at:
            self._clock_offset = theirs - (self._asked_at + now) // 2
        if self._value is not None and value != self._value + self.is_owed:
            self.note_others()
        self._value, self.is_owed, self.looked_at = value, False, time.monotonic()

    def note_others(self) -> None:
        self.has_changed, self._shared_until = True, time.monotonic() + _SHARED_SECONDS

    def is_shared(self) -> bool:
        return time.monotonic() < self._shared_until
