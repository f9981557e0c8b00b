"""A completed task's commands, each of which becomes an event."""

from collections.abc import Callable
from typing import Any

from temporalio.api.history.v1 import HistoryEvent

from perdure.core.errors import InvalidArgument
from perdure.core.limits import TooLarge
from perdure.core.workflow.commands import ending, external, nexus, own
from perdure.core.workflow.commands.answer import Answer, BadCommand
from perdure.core.workflow.commands.forms import AnyCommand, ScheduleActivity

__all__ = ["Answer", "BadCommand", "apply"]

# Each handler is named as its command's attributes are. With it goes the cause of its refusals.
_CAUSES: dict[Callable[[Answer, Any], HistoryEvent], str] = {
    own.request_cancel_activity_task: "BAD_REQUEST_CANCEL_ACTIVITY_ATTRIBUTES",
    own.start_timer: "BAD_START_TIMER_ATTRIBUTES",
    own.cancel_timer: "BAD_CANCEL_TIMER_ATTRIBUTES",
    own.record_marker: "BAD_RECORD_MARKER_ATTRIBUTES",
    own.upsert_workflow_search_attributes: "BAD_SEARCH_ATTRIBUTES",
    own.modify_workflow_properties: "BAD_MODIFY_WORKFLOW_PROPERTIES_ATTRIBUTES",
    external.start_child_workflow_execution: "BAD_START_CHILD_EXECUTION_ATTRIBUTES",
    external.signal_external_workflow_execution: "BAD_SIGNAL_WORKFLOW_EXECUTION_ATTRIBUTES",
    external.request_cancel_external_workflow_execution: (
        "BAD_REQUEST_CANCEL_EXTERNAL_WORKFLOW_EXECUTION_ATTRIBUTES"
    ),
    nexus.schedule_nexus_operation: "BAD_SCHEDULE_NEXUS_OPERATION_ATTRIBUTES",
    nexus.request_cancel_nexus_operation: "BAD_REQUEST_CANCEL_NEXUS_OPERATION_ATTRIBUTES",
    ending.complete_workflow_execution: "BAD_COMPLETE_WORKFLOW_EXECUTION_ATTRIBUTES",
    ending.fail_workflow_execution: "BAD_FAIL_WORKFLOW_EXECUTION_ATTRIBUTES",
    ending.cancel_workflow_execution: "BAD_CANCEL_WORKFLOW_EXECUTION_ATTRIBUTES",
    ending.continue_as_new_workflow_execution: "BAD_CONTINUE_AS_NEW_ATTRIBUTES",
}
_HANDLERS = {f"{handler.__name__}_command_attributes": handler for handler in _CAUSES}


def apply(answer: Answer, command: AnyCommand) -> None:
    cause = "BAD_SCHEDULE_ACTIVITY_ATTRIBUTES"
    try:
        if isinstance(command, ScheduleActivity):
            own.schedule_activity(answer, command)
            return
        proto = command.command
        field = proto.WhichOneof("attributes") or ""
        if (handler := _HANDLERS.get(field)) is None:
            name = field.removesuffix("_command_attributes")
            raise BadCommand("FEATURE_DISABLED", f"Perdure does not support the command {name!r}")
        cause = _CAUSES[handler]
        event = handler(answer, getattr(proto, field))
    except InvalidArgument as error:
        raise BadCommand(cause, str(error), ends_run=isinstance(error, TooLarge)) from None
    if proto.HasField("user_metadata"):
        event.user_metadata.CopyFrom(proto.user_metadata)
