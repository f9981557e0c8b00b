"""A debounced start that waits, because an earlier run of its id has begun and is still open."""

from typing import ClassVar

from perdure.core import ids
from perdure.core.errors import WrongState
from perdure.core.record import Document
from perdure.core.records import Records
from perdure.core.time import Instant


class Debounced(Document, frozen=True):
    LABEL: ClassVar = "debounced"

    start: bytes  # the latest call's request
    run_id: str  # that its callers have been given
    due_at: Instant
    check_at: Instant

    @classmethod
    def key_of(cls, kind: str, namespace: str, id: str) -> tuple[str, str, str]:
        return cls.key_for(namespace, f"{kind} {id}")

    def wake_at(self) -> Instant:
        return self.check_at


class NotYetStarted(WrongState):
    kind = ""
    key = 0  # that the run will have


def check_not_waiting(records: Records, kind: str, namespace: str, id: str, run_id: str) -> None:
    """For a run that has not been found."""
    waiting = run_id and records.get(Debounced, Debounced.key_of(kind, namespace, id))
    if waiting and waiting.run_id == run_id:
        error = NotYetStarted(f"this debounced run of {id} waits for the earlier one to end")
        error.kind, error.key = kind, ids.key_of(run_id)
        raise error
