"""Commands that call a Nexus operation, or cancel one."""

from typing import Any

from temporalio.api.history.v1 import HistoryEvent

from perdure.core.errors import InvalidArgument
from perdure.core.nexus import addresses, endpoints
from perdure.core.nexus import operations as rules
from perdure.core.time import duration
from perdure.core.workflow import events, operations, starting
from perdure.core.workflow.commands.answer import Answer


def schedule_nexus_operation(answer: Answer, asked: Any) -> HistoryEvent:
    records, state = answer.run.records, answer.state
    timeouts = rules.read_call(asked, state.run_timeout)
    if (endpoint := endpoints.named(records, asked.endpoint)) is None:
        raise InvalidArgument(endpoints.missing(asked.endpoint))
    answer.check_room(state.operations, "PENDING_NEXUS_OPERATIONS_LIMIT_EXCEEDED")
    spans = {name: getattr(timeouts, name) for name in timeouts.__struct_fields__}
    event = answer.write(
        "nexus_operation_scheduled",
        endpoint_id=endpoint.id,
        request_id=starting.new_run_id(records),
        nexus_header=addresses.checked_headers(asked.nexus_header),
        **{f"{name}_timeout": duration(span) for name, span in spans.items() if span},
        **events.pick(asked, "endpoint", "service", "operation", "input"),
    )
    state.operations += 1
    answer.operations.add(event.event_id)
    answer.carry_out(event, operations.schedule)
    return event


def request_cancel_nexus_operation(answer: Answer, asked: Any) -> HistoryEvent:
    id = asked.scheduled_event_id
    found = answer.run.records.open_operations(answer.state.key, 1, id or -1)
    is_asked = bool(found and found[0].cancellation and found[0].cancellation.event_id)
    is_known = found or id in answer.operations or (id and id in answer.just_ended)
    if is_asked or id in answer.canceled or not is_known:
        raise InvalidArgument(f"no operation that event {id} scheduled can be canceled")
    answer.canceled.add(id)
    event = answer.write("nexus_operation_cancel_requested", scheduled_event_id=id)
    answer.carry_out(event, operations.cancel)
    return event
