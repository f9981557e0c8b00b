"""Values that have a row of their own, and in their event a reference to it.

They are those over Temporal's limit, and those that would overfill a run's buffer.
"""

from collections.abc import Iterator
from typing import ClassVar

from temporalio.api.common.v1 import Payloads
from temporalio.api.history.v1 import HistoryEvent

from perdure.core import limits
from perdure.core.record import Part
from perdure.core.records import Records
from perdure.core.workflow import events
from perdure.core.workflow.state import Workflow

REFERENCE = b"binary/perdure-reference"


class LargeValue(Part, frozen=True):
    """Named by its number in the run, from 1."""

    LABEL: ClassVar = "value"
    payloads: bytes


def _values(event: HistoryEvent) -> Iterator[Payloads]:
    about = events.attributes_of(event)
    for field, value in about.ListFields():
        if isinstance(value, Payloads):
            yield value
        elif field.name == "details":  # a marker's
            yield from value.values()


def put_aside(records: Records, workflow: Workflow, event: HistoryEvent, over: int) -> None:
    for value in _values(event):
        encoded = value.SerializeToString()
        if len(encoded) > over:
            workflow.large_values += 1
            workflow.large_bytes += len(encoded)
            records.put(
                LargeValue(LargeValue.key_for(workflow.key, workflow.large_values), encoded)
            )
            value.Clear()
            name = str(workflow.large_values).encode()
            reference = value.payloads.add(metadata={"encoding": REFERENCE}, data=name)
            reference.external_payloads.add(size_bytes=len(encoded))


def put_back(
    records: Records, workflow: Workflow, event: HistoryEvent, whole: bool = True
) -> HistoryEvent:
    """Unless it is to be `whole`, values over Temporal's limit stay references."""
    for value in _values(event) if workflow.large_values else ():
        if len(value.payloads) == 1 and value.payloads[0].metadata.get("encoding") == REFERENCE:
            size = sum(part.size_bytes for part in value.payloads[0].external_payloads)
            if size > limits.PAYLOAD_BYTES and not whole:
                continue
            name = value.payloads[0].data[:20]
            key = LargeValue.key_for(workflow.key, int(name) if name.isdigit() else 0)
            if large := records.get(LargeValue, key):
                value.ParseFromString(large.payloads)
    return event
