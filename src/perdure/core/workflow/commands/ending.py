"""Commands that close the run."""

from typing import Any

from google.protobuf.message import Message
from temporalio.api.history.v1 import HistoryEvent

from perdure.core import failures, limits
from perdure.core.errors import InvalidArgument
from perdure.core.time import duration, read_span
from perdure.core.workflow import closing, starting
from perdure.core.workflow.commands.answer import Answer, BadCommand


def complete_workflow_execution(answer: Answer, asked: Any) -> HistoryEvent:
    return closing.complete(answer.run, answer.task_id, _ending(answer, asked, "result"))


def fail_workflow_execution(answer: Answer, asked: Any) -> HistoryEvent:
    if (failure := _ending(answer, asked, "failure")) is None:
        raise InvalidArgument("a failure is required")
    return closing.fail(answer.run, answer.task_id, failures.condensed(failure))


def cancel_workflow_execution(answer: Answer, asked: Any) -> HistoryEvent:
    return closing.cancel(answer.run, answer.task_id, _ending(answer, asked, "details"))


def continue_as_new_workflow_execution(answer: Answer, asked: Any) -> HistoryEvent:
    _ending(answer, asked, "input")
    state, start = answer.state, starting.carried(asked)
    start.MergeFrom(closing.chain_of(answer.run))
    start.workflow_type.name = start.workflow_type.name or state.type
    start.task_queue.name = start.task_queue.name or state.queue
    for timeout, inherited in (
        (start.workflow_run_timeout, state.run_timeout),
        (start.workflow_task_timeout, state.task_timeout),
    ):
        if not timeout.ToNanoseconds():
            timeout.CopyFrom(duration(inherited))
    starting.check(start, answer.most_bytes)
    starting.label_attributes(answer.run.records, state.namespace, start.search_attributes)
    delay = read_span(asked.backoff_start_interval, "backoff start interval")
    upgrade = asked.initial_versioning_behavior
    return closing.continue_as_new(answer.run, answer.task_id, start, delay, answer.report, upgrade)


def _ending(answer: Answer, asked: Message, field: str) -> Any:
    if answer.unseen:
        raise BadCommand("UNHANDLED_COMMAND")
    answer.hand_over()
    value = getattr(asked, field) if asked.HasField(field) else None
    most = limits.PAYLOAD_BYTES if field == "details" else answer.most_bytes
    limits.check_size(f"the workflow's {field}", value.ByteSize() if value else 0, most)
    return value
