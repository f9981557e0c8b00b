"""Reading a run's history."""

from collections.abc import Iterable, Iterator, Sequence
from typing import cast

from temporalio.api.history.v1 import (
    History,
    HistoryEvent,
    WorkflowExecutionStartedEventAttributes,
)

from perdure.core.records import Records
from perdure.core.workflow import stride_events
from perdure.core.workflow.large_values import put_back
from perdure.core.workflow.state import Chunk, Stride, Workflow

PAGE_EVENTS = 256
_PAGE_BYTES = 2 * 1024 * 1024  # with one more event, still under gRPC's usual 4 MiB


def read(
    records: Records,
    workflow: Workflow,
    into: History,
    from_id: int,
    until_id: int,
    most: int,
    whole: bool = True,
) -> int:
    """Add up to `most` stored events from `from_id`, below `until_id`. Gives the next id.

    Unless they are to be `whole`, values over Temporal's limit stay references.
    """
    until_id = min(until_id, workflow.next_event_id, from_id + most)
    if (
        from_id == workflow.tail_from
        and until_id == workflow.next_event_id
        and not workflow.large_values
    ):
        into.MergeFromString(workflow.tail)
        return until_id
    next_id, room = from_id, _PAGE_BYTES
    for first_id, piece in _pieces(records, workflow, from_id, until_id):
        for event in _events(workflow, first_id, piece)[next_id - first_id : until_id - first_id]:
            room -= put_back(records, workflow, event, whole).ByteSize()
            if room < 0 and next_id > from_id:
                return next_id
            into.events.append(event)
            next_id += 1
    return max(next_id, from_id)


def unseen_stride(workflow: Workflow) -> tuple[str, int, int] | None:
    """The key of the chunk that the next sticky task begins in, if the last task was a stride."""
    last_id = workflow.tail_from - 1
    return (
        ("history", workflow.key, last_id) if last_id == workflow.previous_started_id + 2 else None
    )


def _pieces(
    records: Records, workflow: Workflow, from_id: int, until_id: int
) -> Iterator[tuple[int, bytes | Stride]]:
    if from_id == workflow.previous_started_id + 1 and (key := unseen_stride(workflow)):
        chunk = records.get(Chunk, key)
        if chunk is not None and chunk.first_id <= from_id:
            yield chunk.first_id, chunk.events
            from_id = workflow.tail_from
    most = min(
        until_id - from_id, 2
    )  # and more each time, so that one event costs little and a page few queries
    while from_id < min(until_id, workflow.tail_from):
        chunks = records.chunks(workflow.key, from_id, most)
        if not chunks:
            raise LookupError(f"the history of {workflow.id!r} lacks event {from_id}")
        for chunk in chunks:
            if chunk.first_id < until_id:
                yield chunk.first_id, chunk.events
        from_id = chunks[-1].key[2] + 1
        last = chunks[-1].events
        size = len(last) if isinstance(last, bytes) else last.size()
        most = max(1, min(most * 4, _PAGE_BYTES // size))
    if from_id < until_id:
        yield workflow.tail_from, workflow.tail


def _events(workflow: Workflow, first_id: int, piece: bytes | Stride) -> Sequence[HistoryEvent]:
    if isinstance(piece, bytes):
        return History.FromString(piece).events
    return stride_events.build(workflow, first_id, piece).events


def strides(
    records: Records, workflow: Workflow, from_id: int, until_id: int
) -> Iterator[tuple[int, Stride]]:
    """Those with an event in that range, each with its first event's id."""
    pieces = _pieces(records, workflow, from_id, until_id)
    return ((id, piece) for id, piece in pieces if isinstance(piece, Stride))


def walk(records: Records, workflow: Workflow, from_id: int = 1) -> Iterator[HistoryEvent]:
    while from_id < workflow.next_event_id:
        page = History()
        from_id = read(records, workflow, page, from_id, workflow.next_event_id, PAGE_EVENTS)
        yield from page.events


def event(records: Records, workflow: Workflow, id: int, whole: bool = True) -> HistoryEvent:
    return next(chosen(records, workflow, (id,), whole))


def chosen(
    records: Records, workflow: Workflow, ids: Iterable[int], whole: bool = True
) -> Iterator[HistoryEvent]:
    """The events that have these ids. Neighbours are read together."""
    first_id, found = 0, cast(Sequence[HistoryEvent], ())
    for id in ids:
        if not first_id <= id < first_id + len(found):
            first_id, piece = next(_pieces(records, workflow, id, id + 1))
            found = _events(workflow, first_id, piece)
        yield put_back(records, workflow, found[id - first_id], whole)


def last_event(records: Records, workflow: Workflow) -> HistoryEvent:
    return event(records, workflow, workflow.next_event_id - 1)


def start_of(records: Records, workflow: Workflow) -> WorkflowExecutionStartedEventAttributes:
    return event(records, workflow, 1).workflow_execution_started_event_attributes
