"""Reading a run's history."""

import itertools
from collections.abc import Iterator, Sequence

from temporalio.api.history.v1 import (
    History,
    HistoryEvent,
    WorkflowExecutionStartedEventAttributes,
)

from perdure.core.records import Records
from perdure.core.workflow import stride_events
from perdure.core.workflow.large_values import put_back
from perdure.core.workflow.state import STRIDE_EVENTS, Events, Stride, Workflow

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

    Unless they are to be `whole`, their large values stay references.
    """
    until_id = min(until_id, workflow.next_event_id, from_id + most)
    whole = whole and workflow.large_values > 0
    is_the_tail = from_id == workflow.tail_from and until_id == workflow.next_event_id
    if is_the_tail and not whole and isinstance(workflow.tail, bytes):
        into.MergeFromString(workflow.tail)
        return until_id
    next_id, room = from_id, _PAGE_BYTES
    for first_id, piece in _pieces(records, workflow, from_id, until_id):
        for event in _events(workflow, first_id, piece, next_id, until_id):
            room -= (put_back(records, workflow, event) if whole else event).ByteSize()
            if room < 0 and next_id > from_id:
                return next_id
            into.events.append(event)
            next_id += 1
    return max(next_id, from_id)


def _pieces(
    records: Records, workflow: Workflow, from_id: int, until_id: int
) -> Iterator[tuple[int, Events]]:
    most = 2  # and more each time, so that one event costs little and a page few queries
    while from_id < min(until_id, workflow.tail_from):
        chunks = records.chunks(workflow.key, from_id, most)
        if not chunks:
            raise LookupError(f"the history of {workflow.id!r} lacks event {from_id}")
        for chunk in chunks:
            if chunk.first_id < until_id:
                yield chunk.first_id, chunk.events
        from_id = chunks[-1].key[2] + 1
        most = max(1, min(most * 4, _PAGE_BYTES // size_of(chunks[-1].events)))
    if from_id < until_id:
        yield workflow.tail_from, workflow.tail


def size_of(piece: Events) -> int:
    if isinstance(piece, bytes):
        return len(piece)
    return sum(stride.size() for stride in piece)


def _events(
    workflow: Workflow, first_id: int, piece: Events, from_id: int, until_id: int
) -> Sequence[HistoryEvent]:
    if isinstance(piece, bytes):
        history = History.FromString(piece)
    else:
        passed = (from_id - first_id) // STRIDE_EVENTS
        history, first_id = History(), first_id + passed * STRIDE_EVENTS
        for id, stride in zip(
            range(first_id, until_id, STRIDE_EVENTS), piece[passed:], strict=False
        ):
            stride_events.add(history, workflow, id, stride)
    return history.events[from_id - first_id : until_id - first_id]


def strides(records: Records, workflow: Workflow, from_id: int = 1) -> Iterator[tuple[int, Stride]]:
    """Each with the id of the event that scheduled the activity that it completed."""
    for first_id, piece in _pieces(records, workflow, from_id, workflow.next_event_id):
        if not isinstance(piece, bytes):
            yield from zip(itertools.count(first_id - 1, STRIDE_EVENTS), piece)


def walk(records: Records, workflow: Workflow, from_id: int = 1) -> Iterator[HistoryEvent]:
    while from_id < workflow.next_event_id:
        page = History()
        from_id = read(records, workflow, page, from_id, workflow.next_event_id, 4 * PAGE_EVENTS)
        yield from page.events


def event(records: Records, workflow: Workflow, id: int, whole: bool = True) -> HistoryEvent:
    [found] = _events(workflow, *next(_pieces(records, workflow, id, id + 1)), id, id + 1)
    return put_back(records, workflow, found) if whole else found


def last_event(records: Records, workflow: Workflow) -> HistoryEvent:
    return event(records, workflow, workflow.next_event_id - 1)


def start_of(records: Records, workflow: Workflow) -> WorkflowExecutionStartedEventAttributes:
    return event(records, workflow, 1).workflow_execution_started_event_attributes
