"""What the service asks of the engine.

A step runs inside a batch's transaction and returns the reply, or a Watch or Poll to wait. It
may run again if the batch fails, so it must change nothing but the batch. If it raises a
refusal, what it has put is undone; if it returns one, that is kept.

The steps of the busiest calls are structs, not closures. The cycle collector's work grows with the
objects that calls in flight hold, and it does not track these.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, cast

from msgspec import Struct

from perdure.core.activity.state import Activity, AttemptOwner
from perdure.core.record import QueueKey, Record
from perdure.core.time import MINUTE, Instant, Span
from perdure.core.workflow.state import Workflow
from perdure.engine.batch import Batch
from perdure.protocol.calls import Call
from perdure.store import Reader

Step: TypeAlias = Callable[[Batch], Any]
# A record to load ahead with the rest of the batch's: its kind, then its key, or its namespace
# and id.
Target: TypeAlias = tuple[type[Record], Any] | tuple[type[Record], str, str]


# What a step returns when it has done one slice of long work. It is run again in a later turn.
UNFINISHED = object()


class Watch(Struct, gc=False):
    """Run `check` whenever the record may have changed, until it returns a reply."""

    kind: type[Record]
    key: Any
    check: Step
    otherwise: Step  # the reply when time runs out
    limit: Span = MINUTE
    is_for_close: bool = False  # so there is no need to check while the record is open


class Poll(Struct, gc=False):
    """Wait for up to `most` tasks. `deliver` turns them, or none, into the reply."""

    queue: QueueKey
    worker: AttemptOwner
    instance: str  # names the worker for its shutdown
    most: int
    deliver: Callable[[Batch, list[Any]], Any]
    limit: Span = MINUTE
    lease: int = 0  # a native worker's
    version: str = ""  # the build of a worker on Temporal's SDKs

    def otherwise(self, batch: Batch) -> Any:
        return self.deliver(batch, [])


class Operation(Struct, eq=False):
    step: Step
    target: Target | None = None
    size: int = 0  # bytes of payload, to bound batches and the queue
    ends_work: bool = False  # a worker's call, which is let in however many callers wait
    call: Call = cast(Call, None)  # set when it is submitted
    waits_for: Watch | Poll | None = None
    deadline: Instant = 0


class Read(Struct):
    """A list or a count, which runs beside the batches."""

    run: Callable[[Reader, Instant], Any]


def preload(batch: Batch, operations: list[Operation]) -> None:
    groups: dict[Any, list[Any]] = {}
    for operation in operations:
        if target := operation.target:
            groups.setdefault(target[:-1], []).append(target[-1])
    for (kind, *namespace), names in groups.items():
        if namespace:
            batch.preload_latest(kind, namespace[0], names)
        else:
            batch.preload(kind, names)
    steps = filter(None, [batch.peek(Activity, key) for key in groups.get((Activity,), ())])
    batch.try_preload(Workflow, [step.owner.key for step in steps if step.owner])


def preload_watched(batch: Batch, waits: Iterable[Watch | Poll | None]) -> None:
    by_kind: dict[type[Record], list[Any]] = {}
    for wait in waits:
        if isinstance(wait, Watch):
            by_kind.setdefault(wait.kind, []).append(wait.key)
    for kind, keys in by_kind.items():
        batch.try_preload(kind, keys)
