"""Signals, and what has become of them.

A run counts its unread signals. Each that arrives adds one, and a native worker says with each
task how many still wait, and which it has dropped.
"""

from collections import Counter
from typing import Any

import msgspec
from temporalio.api.command.v1 import Command
from temporalio.api.enums.v1 import CommandType, EventType
from temporalio.api.history.v1 import HistoryEvent

from perdure.core import limits
from perdure.core.errors import InvalidArgument
from perdure.core.workflow import events, history, slices
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Dropped, SeenRequest, Workflow

INHERITED = "previous-run"  # as the sender of a signal that continue-as-new has carried over
OTHER_NAMES = ""
_MOST_NAMES = 100
_REPORT = "perdure_signals"
_SIGNALED = EventType.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED


class Report(msgspec.Struct, frozen=True):
    """It comes as a task's first command, in the form of a marker, and adds no event."""

    unread: dict[str, int] = {}
    dropped: tuple[Dropped, ...] | None = None  # None if it is as it was
    handed_over: tuple[int, ...] = ()  # the events of those that the next run is to inherit

    def command(self) -> Command:
        command = Command(command_type=CommandType.COMMAND_TYPE_RECORD_MARKER)
        marker = command.record_marker_command_attributes
        marker.marker_name = _REPORT
        marker.header.fields[_REPORT].data = msgspec.msgpack.encode(self)
        return command


NO_REPORT = Report()


def is_report(command: Command) -> bool:
    return (
        command.command_type == CommandType.COMMAND_TYPE_RECORD_MARKER
        and command.record_marker_command_attributes.marker_name == _REPORT
    )


def read_report(command: Command, state: Workflow) -> Report:
    found = command.record_marker_command_attributes.header.fields.get(_REPORT)
    try:
        report = msgspec.msgpack.decode(found.data if found else b"", type=Report)
    except msgspec.DecodeError as error:
        raise InvalidArgument(f"the report on signals is malformed: {error}") from None
    if not all(0 < id < state.next_event_id for id in report.handed_over):
        raise InvalidArgument("the report on signals names an event that the run does not have")
    return report


def take_report(state: Workflow, report: Report) -> None:
    if report.dropped is not None:
        limits.check_size("the dropped signals' list", len(msgspec.msgpack.encode(report.dropped)))
        state.dropped = report.dropped
    late = (HistoryEvent.FromString(event) for event in state.buffer)
    state.unread = ()
    names = Counter(events.attributes_of(e).signal_name for e in late if e.event_type == _SIGNALED)
    count_unread(state, names + Counter(report.unread))


def count_unread(state: Workflow, more: dict[str, int]) -> None:
    unread = dict(state.unread)
    for name, count in more.items():
        has_room = name in unread or len(unread) < _MOST_NAMES
        listed = name[: limits.NAME_BYTES] if has_room else OTHER_NAMES
        unread[listed] = unread.get(listed, 0) + count
    state.unread = tuple(unread.items())


def is_repeat(run: Run, request_id: str) -> bool:
    key = SeenRequest.key_for(run.state.key, request_id)
    return bool(request_id and run.state.signals_received and run.records.get(SeenRequest, key))


def accept(run: Run, dedupe_id: str, **fields: Any) -> None:
    if dedupe_id:
        run.records.put(SeenRequest(SeenRequest.key_for(run.state.key, dedupe_id)))
    run.state.signals_received += 1
    count_unread(run.state, {fields["signal_name"]: 1})
    run.receive("workflow_execution_signaled", **fields)
    run.schedule_task()


def inherit(run: Run) -> None:
    """Copy a slice of the previous run's unread signals. Newer ones wait in the buffer."""
    state = run.state
    assert state.inherits is not None
    key, ids = state.inherits
    previous, done = run.records.get(Workflow, key), 0
    for event in (
        slices.one_slice(history.chosen(run.records, previous, ids), 1) if previous else ()
    ):
        fields = events.pick(events.attributes_of(event), "signal_name", "input", "header")
        run.write("workflow_execution_signaled", identity=INHERITED, **fields)
        done += 1
    run.extend_tail()
    state.inherited = state.next_event_id, state.history_bytes
    state.inherits = (key, ids[done:]) if 0 < done < len(ids) else None
    if state.inherits is None:
        run.flush_buffer()
        run.schedule_task()
