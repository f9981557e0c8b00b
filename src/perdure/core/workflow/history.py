"""Reading a run's history: in its compact form, or as Temporal's messages."""

from collections.abc import Iterable, Iterator

from temporalio.api.history.v1 import (
    History,
    HistoryEvent,
    WorkflowExecutionStartedEventAttributes,
)

from perdure.core import compression, value_store
from perdure.core.records import Records
from perdure.core.workflow import compact, large_values
from perdure.core.workflow.compact import Event
from perdure.core.workflow.state import Workflow

PAGE_EVENTS = 256
_PAGE_BYTES = 2 * 1024 * 1024  # with one more event, still under gRPC's usual 4 MiB
_MOST_CHUNKS = 32  # in one query
_EVENT_BYTES = 512  # allowed for each event, beside its values


def page(
    records: Records,
    workflow: Workflow,
    from_id: int,
    until_id: int,
    whole: bool = True,
    inputs: bool = True,
) -> list[Event]:
    """Stored events from `from_id`, below `until_id`, as many as fit a page.

    Unless they are to be `whole`, values over Temporal's limit stay references. So do activities'
    large inputs, without `inputs`.
    """
    until_id = min(until_id, workflow.next_event_id)
    if from_id >= workflow.tail_from and not workflow.large_values:
        return compact.decode(workflow.tail)[
            from_id - workflow.tail_from : until_id - workflow.tail_from
        ]
    found: list[Event] = []
    room = _PAGE_BYTES
    for stored in scan(records, workflow, from_id, until_id):
        is_spared = not inputs and stored.kind == compact.ActivityScheduled.kind
        event = stored if is_spared else with_values(records, workflow, stored, whole)
        room -= len(event.values()) + _EVENT_BYTES
        if room < 0 and found:
            break
        found.append(event)
    return found


def read(
    records: Records,
    workflow: Workflow,
    into: History,
    from_id: int,
    until_id: int,
    most: int,
    whole: bool = True,
) -> int:
    """Add a page of up to `most` events. Gives the next id."""
    found = page(records, workflow, from_id, min(until_id, from_id + most), whole)
    for event in found:
        compact.to_proto(event, into.events.add())
    return from_id + len(found)


def scan(records: Records, workflow: Workflow, from_id: int, until_id: int) -> Iterator[Event]:
    """As they are stored, with references in place of large values."""
    for piece in _pieces(records, workflow, from_id, until_id):
        first_id = piece[0].id
        yield from piece[max(from_id - first_id, 0) : until_id - first_id]


def _pieces(
    records: Records, workflow: Workflow, from_id: int, until_id: int
) -> Iterator[list[Event]]:
    most = 1  # and more each time, so that one event costs little and a page few queries
    while from_id < min(until_id, workflow.tail_from):
        chunks = records.chunks(workflow.key, from_id, most)
        if not chunks:
            raise LookupError(f"the history of {workflow.id!r} lacks event {from_id}")
        for chunk in chunks:
            from_id = chunk.key[2] + 1
            if chunk.first_id < until_id:
                yield compact.decode(compression.decompress(chunk.events))
        most = max(1, min(most * 8, _MOST_CHUNKS, _PAGE_BYTES // len(chunks[-1].events)))
    if from_id < until_id and workflow.tail:
        yield compact.decode(workflow.tail)


def with_values(records: Records, workflow: Workflow, event: Event, whole: bool) -> Event:
    if not (workflow.large_values and value_store.REFERENCE in event.values()):
        return event
    return compact.from_proto(
        large_values.put_back(records, workflow, compact.to_proto(event), whole)
    )


def walk(records: Records, workflow: Workflow, from_id: int = 1) -> Iterator[HistoryEvent]:
    while from_id < workflow.next_event_id:
        found = page(records, workflow, from_id, from_id + PAGE_EVENTS)
        from_id += len(found)
        yield from map(compact.to_proto, found)


def event(records: Records, workflow: Workflow, id: int, whole: bool = True) -> HistoryEvent:
    return next(chosen(records, workflow, (id,), whole))


def chosen(
    records: Records, workflow: Workflow, ids: Iterable[int], whole: bool = True
) -> Iterator[HistoryEvent]:
    """The events that have these ids. Neighbours are read together."""
    piece: list[Event] = []
    for id in ids:
        if not (piece and piece[0].id <= id <= piece[-1].id):
            piece = next(_pieces(records, workflow, id, id + 1))
        found = compact.to_proto(piece[id - piece[0].id])
        yield large_values.put_back(records, workflow, found, whole)


def last_event(records: Records, workflow: Workflow) -> HistoryEvent:
    return event(records, workflow, workflow.next_event_id - 1)


def start_of(records: Records, workflow: Workflow) -> WorkflowExecutionStartedEventAttributes:
    return event(records, workflow, 1).workflow_execution_started_event_attributes
