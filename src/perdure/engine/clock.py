"""The engine's time: that of its machine or database, except that it does not go back.

Timers, backoffs, leases and rate limits all hold stored instants, and would stand still for as long
as a step back. So after one, this clock goes on from where it was, a little slow, until the real
one has caught up. Meanwhile it leaves its time in the database, so that an engine which starts
later goes on from there too.
"""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import ClassVar, TypeAlias

import msgspec

from perdure.core.lease import LEASE_PERIOD, Lease
from perdure.core.record import Document
from perdure.core.time import DAY, SECOND, Instant, Span
from perdure.engine.batch import Batch

log = logging.getLogger("perdure.engine")

Clock: TypeAlias = Callable[[], Instant]

_SLEW = 12  # while it is ahead, it loses one second in this many
# Beyond this, the earlier time was plainly wrong, and keeping to it would do more harm.
_MOST_LEAD = DAY
_STEP_FORWARD = 3 * SECOND  # between two readings
SHARING_INTERVAL = 2 * SECOND


class ClockMark(Document, frozen=True):
    LABEL: ClassVar = "clock"
    time: Instant
    source_time: Instant  # what the writer's own clock showed


_MARK = ClockMark.key_for("", "")


class SteadyClock:
    """Any thread may read it. Only the engine's may share it."""

    def __init__(self, source: Clock) -> None:
        self.source = source
        self._lock = threading.Lock()
        self._source_time = source()
        self._lead: Span = 0
        self._has_caught_up = False
        self._shared_at: Instant = 0  # by the source

    def __call__(self) -> Instant:
        with self._lock:
            earlier, self._source_time = self._source_time, self.source()
            passed = self._source_time - earlier
            if passed < 0:
                self._lead_by(self._lead - passed)
            elif self._lead:
                lost = passed if passed > _STEP_FORWARD else passed // _SLEW
                self._lead = max(self._lead - lost, 0)
            return self._source_time + self._lead

    @property
    def is_due_to_share(self) -> bool:
        return self._lead > SECOND and abs(self._source_time - self._shared_at) >= SHARING_INTERVAL

    def _lead_by(self, lead: Span) -> None:
        if lead > _MOST_LEAD:
            self._lead = 0
            return
        if lead - self._lead > SHARING_INTERVAL:
            text = "the clock is %.0f s behind times that were stored; Perdure goes on from those"
            log.warning(text, lead / SECOND)
        self._lead = lead

    def _catch_up(self, batch: Batch) -> None:
        """Move on to the latest time that the database shows, if that is later."""
        with suppress(msgspec.DecodeError):
            leases, mark = batch.read().load_all(Lease), batch.get(ClockMark, _MARK)
            times = [batch.store.latest_start(), *(x.expires_at - LEASE_PERIOD for x in leases)]
            with self._lock:
                if mark is not None:
                    age = self._source_time - mark.source_time
                    times.append(mark.time + (age if 0 < age <= 2 * SHARING_INTERVAL else 0))
                if max(self._lead, SECOND) < (lead := max(times) - self._source_time) <= _MOST_LEAD:
                    self._lead_by(lead)
        batch.now, self._has_caught_up = self(), True

    def take_part(self, batch: Batch) -> None:
        """At the beginning of each batch."""
        if not self._has_caught_up:
            self._catch_up(batch)
        if self.is_due_to_share:
            self.leave_mark(batch)

    def leave_mark(self, batch: Batch) -> None:
        self._shared_at = self._source_time
        batch.try_preload(ClockMark, [_MARK])
        batch.put(ClockMark(_MARK, batch.now, batch.now - self._lead))
