"""The signals that wait for a run to receive them, and its account of them to the engine."""

import difflib
import logging
from collections import Counter, defaultdict, deque
from typing import NamedTuple

from temporalio.api.command.v1 import Command
from temporalio.api.common.v1 import Header, Payloads
from temporalio.api.history.v1 import History, HistoryEvent

from perdure.core.workflow.signals import Report
from perdure.core.workflow.state import Dropped
from perdure.sdk.errors import MISMATCH, NonDeterministic
from perdure.sdk.workflow.state import RunState

log = logging.getLogger("perdure.workflow")

UNREAD_SIGNALS = "perdure-unread-signals"  # the header in which 0.2.0 handed them over
_MOST_NAMES_COMPARED = 20  # a workflow with more makes them up as it goes
_MOST_DROPPED_NAMES = 100
_REASON_CHARACTERS = 500


class Received(NamedTuple):
    event_id: int  # 0 for one that came in the header
    input: Payloads


class Signals:
    def __init__(self, run: RunState) -> None:
        self._run = run
        self.signals: defaultdict[str, deque[Received]] = defaultdict(deque)
        self.coming: dict[str, int] = {}  # later in the current task
        self._asked_for: set[str] = set()
        self._dropped: dict[str, tuple[str, list[int]]] = {}
        self._has_dropped = False  # since the last report

    def expect(self, name: str) -> None:
        self.coming[name] = self.coming.get(name, 0) + 1

    def signal(self, event: HistoryEvent) -> None:
        about = event.workflow_execution_signaled_event_attributes
        name = about.signal_name
        if name not in self.signals:
            self._warn_if_mistyped(name)
        if left := self.coming.pop(name, 1) - 1:
            self.coming[name] = left
        self.signals[name].append(Received(event.event_id, about.input))
        self._run.loop.call_soon(_look_at_conditions)

    def ask_for(self, name: str) -> deque[Received]:
        if name not in self._asked_for:
            self._asked_for.add(name)
            if name not in self.signals and len(self.signals) <= _MOST_NAMES_COMPARED:
                for other, unread in self.signals.items():
                    if unread and other not in self._asked_for:
                        self._warn_if_mistyped(other)
        return self.signals[name]

    def _warn_if_mistyped(self, name: str) -> None:
        """Only a warning, since a signal may come before the workflow asks for it."""
        if self._run.is_replaying or len(self.signals) > _MOST_NAMES_COMPARED:
            return
        if close := difflib.get_close_matches(name, self._asked_for, n=1):
            text = "%s got the signal %r, which it has not asked for; did you mean %r?"
            log.warning(text, self._run.id, name, close[0])

    def drop_first(self, name: str, reason: str) -> None:
        log.warning("%s dropped a signal: %s", self._run.id, reason)
        has_room = name in self._dropped or len(self._dropped) < _MOST_DROPPED_NAMES
        _, ids = self._dropped.setdefault(name * has_room, (reason[:_REASON_CHARACTERS], []))
        ids.append(self.signals[name].popleft().event_id)
        self._has_dropped = True

    def check_dropped(self, recorded: list[int]) -> None:
        """After a replay by other code, whose signals may have other types."""
        own = {id for _, ids in self._dropped.values() for id in ids}
        if differing := own.symmetric_difference(recorded):
            first = min(differing)
            how = "drops" if first in own else "does not drop"
            raise NonDeterministic(f"{MISMATCH}: the code now {how} the signal of event {first}")

    def unread(self) -> Counter[str]:
        waiting = {name: len(signals) for name, signals in self.signals.items() if signals}
        return Counter(waiting) + Counter(self.coming)

    def report(self, continues: bool) -> Command | None:
        """With none, the engine takes it that all have been read."""
        unread, dropped = dict(self.unread()), None
        if self._has_dropped:
            self._has_dropped = False
            dropped = tuple(Dropped(n, why, tuple(ids)) for n, (why, ids) in self._dropped.items())
        elif not unread:
            return None
        left = (one.event_id for waiting in self.signals.values() for one in waiting)
        handed_over = tuple(sorted(filter(None, left))) if continues else ()
        return Report(unread, dropped, handed_over).command()

    def hand_over_old(self, header: Header) -> None:
        """Those that came in the header have no event for the engine to copy."""
        unread = History()
        for name, waiting in self.signals.items():
            for input in (one.input for one in waiting if not one.event_id):
                signal = unread.events.add().workflow_execution_signaled_event_attributes
                signal.signal_name = name
                signal.input.CopyFrom(input)
        if unread.events:
            header.fields[UNREAD_SIGNALS].metadata["encoding"] = b"binary/plain"
            header.fields[UNREAD_SIGNALS].data = unread.SerializeToString()

    def take_over(self, header: Header) -> None:
        if UNREAD_SIGNALS in header.fields:
            for event in History.FromString(header.fields[UNREAD_SIGNALS].data).events:
                signal = event.workflow_execution_signaled_event_attributes
                self.signals[signal.signal_name].append(Received(0, signal.input))


def _look_at_conditions() -> None:
    """Any callback makes the run look at them."""
