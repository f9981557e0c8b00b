"""A worker's completion of a task: its commands, then what was buffered, then the next task."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from temporalio.api.command.v1 import Command
from temporalio.api.enums.v1 import CommandType
from temporalio.api.enums.v1 import WorkflowTaskFailedCause as Cause
from temporalio.api.failure.v1 import Failure, ServerFailureInfo
from temporalio.api.protocol.v1 import Message
from temporalio.api.taskqueue.v1 import StickyExecutionAttributes
from temporalio.api.workflowservice.v1 import RespondWorkflowTaskCompletedRequest as Request

from perdure.core import limits
from perdure.core.errors import InvalidArgument
from perdure.core.time import MINUTE, SECOND, Span
from perdure.core.workflow import closing, commands, queries, signals, tasks, updates
from perdure.core.workflow.commands import Answer, BadCommand
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Task

_LONGEST_HEARTBEATING = 30 * MINUTE
_DEFAULT_STICKY_TIMEOUT = 5 * SECOND
_PROTOCOL_MESSAGE = CommandType.COMMAND_TYPE_PROTOCOL_MESSAGE
_CLOSING = {
    CommandType.Value(f"COMMAND_TYPE_{verb}_WORKFLOW_EXECUTION")
    for verb in ("COMPLETE", "FAIL", "CANCEL", "CONTINUE_AS_NEW")
}
_COPIED = ("sdk_metadata", "metering_metadata")


class Completed(NamedTuple):
    eager: list[int]  # the activities that the worker would like to have at once
    rewind_to: int  # where the worker's history ends, if the task has been discarded


def is_empty_heartbeat(request: Request) -> bool:
    is_forced = request.force_create_new_workflow_task
    return is_forced and not request.messages and all(map(signals.is_report, request.commands))


def has_heartbeated_too_long(run: Run, task: Task, request: Request) -> bool:
    since = task.heartbeating_since
    return bool(since) and run.now - since > _LONGEST_HEARTBEATING and is_empty_heartbeat(request)


def complete(run: Run, task: Task, request: Request, most_bytes: int) -> Completed:
    state, is_forced = run.state, request.force_create_new_workflow_task
    asked, report = list(request.commands), signals.NO_REPORT
    state.is_foreign = most_bytes == limits.PAYLOAD_BYTES
    if asked and signals.is_report(asked[0]):
        report = signals.read_report(asked.pop(0), state)
    if state.unread or report is not signals.NO_REPORT:
        signals.take_report(state, report)
    for command in asked[:-1]:
        if command.command_type in _CLOSING:
            raise InvalidArgument("invalid command sequence: a command follows the closing one")
    messages = {message.id: message for message in request.messages} if request.messages else {}
    state.sticky, state.sticky_timeout = _sticky(request.sticky_attributes.SerializeToString())
    if state.queries:
        queries.take_answers(run, request.query_results)
    # Rejections have no command. They go first, since a closing command would drop their updates.
    for id in list(messages):
        if updates.is_rejection(messages[id]):
            _take(run, messages.pop(id))
    if task.speculative and not asked and _leaves_no_trace(run, request):
        completed = Completed([], state.previous_started_id)
    else:
        completed = Completed(_apply(run, task, request, asked, messages, most_bytes, report), 0)
    for message in () if state.closed_at else messages.values():
        _take(run, message)
    if state.updates and not is_forced:
        updates.reject_ignored(run)

    state.task, state.task_attempt = None, 1
    state.task_failure, state.wants_to_close = b"", False
    if (state.buffer and run.flush_buffer()) or is_forced:
        since = task.heartbeating_since or task.scheduled_at
        run.schedule_task(heartbeating_since=since if is_empty_heartbeat(request) else 0)
    elif state.updates and updates.unsent(run):
        run.schedule_task(speculative=request.return_new_workflow_task)
    queries.release(run)
    return completed


@functools.lru_cache(maxsize=1024)
def _sticky(encoded: bytes) -> tuple[str, Span]:
    """The worker's own queue, and how long a task waits there."""
    limits.check_size("the sticky attributes", len(encoded), 4 * limits.NAME_BYTES)
    sticky = StickyExecutionAttributes.FromString(encoded)
    name = limits.check_text("sticky task queue", sticky.worker_task_queue.name)
    timeout = sticky.schedule_to_start_timeout.ToMicroseconds()
    return name, min(timeout, 30 * MINUTE) if timeout > 0 else _DEFAULT_STICKY_TIMEOUT


def _leaves_no_trace(run: Run, request: Request) -> bool:
    # The worker has also seen the last task's command events, and must be able to see them again.
    seen = run.state.next_event_id - run.state.previous_started_id - 2
    return (
        not request.force_create_new_workflow_task
        and all(map(updates.is_rejection, request.messages))
        and seen
        <= (10 if request.capabilities.discard_speculative_workflow_task_with_events else 0)
    )


def _apply(
    run: Run,
    task: Task,
    request: Request,
    asked: list[Command],
    messages: dict[str, Message],
    most_bytes: int,
    report: signals.Report,
) -> list[int]:
    state = run.state
    run.store_task()
    if not (asked and asked[-1].command_type in _CLOSING):
        run.end_chunk()  # so that the tail is what the next sticky task carries
    event = run.write(
        "workflow_task_completed",
        scheduled_event_id=task.scheduled_id,
        started_event_id=task.started_id,
        identity=request.identity,
        **_about_the_worker(request),
    )
    state.previous_started_id = task.started_id
    answer = Answer(run, event.event_id, request.identity, most_bytes, asked, report)
    for command in asked:
        if command.command_type == _PROTOCOL_MESSAGE:
            id = command.protocol_message_command_attributes.message_id
            _take(run, messages.pop(id, Message(id=id)))
        else:
            commands.apply(answer, command)
    answer.hand_over()
    return answer.eager


def _about_the_worker(request: Request) -> dict[str, Any]:
    has: Callable[[Any], bool] = request.HasField
    fields = {name: getattr(request, name) for name in filter(has, _COPIED)}
    if build_id := request.binary_checksum:
        fields["binary_checksum"] = build_id
    elif has("deployment_options"):
        build_id = request.deployment_options.build_id
    if has("worker_version_stamp"):
        fields["worker_version"] = request.worker_version_stamp
    elif build_id:
        fields["worker_version"] = {"build_id": build_id}  # where SDKs look for it on replay
    return fields


def _take(run: Run, message: Message) -> None:
    try:
        updates.take(run, message)
    except InvalidArgument as error:
        raise BadCommand("BAD_UPDATE_WORKFLOW_EXECUTION_MESSAGE", str(error)) from None


def refuse(run: Run, bad: BadCommand, identity: str, is_native: bool) -> None:
    """Fail the task in place of completing it."""
    state, is_unhandled = run.state, bad.cause == "UNHANDLED_COMMAND"
    failure = Failure(message=str(bad), server_failure_info=ServerFailureInfo())
    cause = Cause.Value(f"WORKFLOW_TASK_FAILED_CAUSE_{bad.cause}")
    state.wants_to_close = is_unhandled
    if bad.ends_run and not is_native:
        tasks.end(run, "workflow_task_failed", cause=cause, failure=failure, identity=identity)
        closing.terminate(run, str(bad))
    elif state.task_attempt == 1 or is_unhandled:
        tasks.fail(run, cause, failure, identity)
    # A later attempt is left to time out, which slows the worker's retries.
