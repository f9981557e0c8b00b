"""Values that have a row of their own, and in their event a reference to it.

They are the large ones, and those that would overfill a run's buffer.
"""

from collections.abc import Iterator

from temporalio.api.common.v1 import Payloads
from temporalio.api.history.v1 import HistoryEvent

from perdure.core import limits, value_store
from perdure.core.records import Records
from perdure.core.workflow import events
from perdure.core.workflow.state import Workflow


def _values(event: HistoryEvent) -> Iterator[Payloads]:
    about = events.attributes_of(event)
    for field, value in about.ListFields():
        if isinstance(value, Payloads):
            yield value
        elif field.name == "details":  # a marker's
            yield from value.values()


def store(records: Records, workflow: Workflow, value: bytes, is_input: bool) -> Payloads:
    """Gives the reference. Of an activity's input, a replay reads only that."""
    workflow.large_values += 1
    number = workflow.large_values
    workflow.series, size = value_store.write(records, workflow.key, number, value, workflow.series)
    workflow.large_bytes += size if is_input else len(value)
    workflow.input_bytes += len(value) if is_input else 0
    return value_store.reference(number, value)


def put_aside(records: Records, workflow: Workflow, event: HistoryEvent, over: int) -> None:
    is_input = event.HasField("activity_task_scheduled_event_attributes")
    for value in _values(event):
        if len(encoded := value.SerializeToString(deterministic=True)) > over:
            value.CopyFrom(store(records, workflow, encoded, is_input))


def put_back(
    records: Records, workflow: Workflow, event: HistoryEvent, whole: bool = True
) -> HistoryEvent:
    """Unless it is to be `whole`, values over Temporal's limit stay references."""
    for value in filter(value_store.is_reference, _values(event)) if workflow.large_values else ():
        size = sum(part.size_bytes for part in value.payloads[0].external_payloads)
        if (whole or size <= limits.PAYLOAD_BYTES) and (
            encoded := value_store.read(records, workflow.key, value)
        ):
            value.ParseFromString(encoded)
    return event
