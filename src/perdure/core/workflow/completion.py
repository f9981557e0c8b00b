"""A worker's completion of a task: its commands, then what was buffered, then the next task."""

from collections.abc import Sequence
from typing import NamedTuple

from temporalio.api.enums.v1 import CommandType
from temporalio.api.enums.v1 import WorkflowTaskFailedCause as Cause
from temporalio.api.failure.v1 import Failure, ServerFailureInfo
from temporalio.api.protocol.v1 import Message

from perdure.core import limits
from perdure.core.errors import InvalidArgument
from perdure.core.stream import rules as stream_rules
from perdure.core.time import MINUTE, SECOND
from perdure.core.workflow import (
    closing,
    commands,
    moves,
    queries,
    signals,
    system_attributes,
    tasks,
    updates,
)
from perdure.core.workflow.commands import Answer, BadCommand
from perdure.core.workflow.commands.forms import AnyCommand, Completion, OtherCommand
from perdure.core.workflow.compact import TaskCompleted
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Map, Task

_LONGEST_HEARTBEATING = 30 * MINUTE
_DEFAULT_STICKY_TIMEOUT = 5 * SECOND
_LONGEST_STICKY_TIMEOUT = 30 * MINUTE
_SHORT_TAIL = 1000  # bytes. The run's record is written at each step, and a chunk only once.
_PROTOCOL_MESSAGE = CommandType.COMMAND_TYPE_PROTOCOL_MESSAGE
_CLOSING = {
    CommandType.Value(f"COMMAND_TYPE_{verb}_WORKFLOW_EXECUTION")
    for verb in ("COMPLETE", "FAIL", "CANCEL", "CONTINUE_AS_NEW")
}


class Completed(NamedTuple):
    last_id: int  # of the commands' events, or of the last task's if this one has been discarded
    is_discarded: bool = False
    begun: Sequence[int] = ()  # the keys of the new activities
    eager: Sequence[int] = ()  # those that the worker would like to have at once


def _is_report(command: AnyCommand) -> bool:
    return isinstance(command, OtherCommand) and signals.is_report(command.command)


def _closes(command: AnyCommand) -> bool:
    return isinstance(command, OtherCommand) and command.command.command_type in _CLOSING


def is_empty_heartbeat(given: Completion) -> bool:
    return given.forces_next and not given.messages and all(map(_is_report, given.commands))


def has_heartbeated_too_long(run: Run, task: Task, given: Completion) -> bool:
    since = task.heartbeating_since
    return bool(since) and run.now - since > _LONGEST_HEARTBEATING and is_empty_heartbeat(given)


def complete(
    run: Run, task: Task, given: Completion, most_bytes: int, about_worker: bytes = b""
) -> Completed:
    """`about_worker` is the `rest` of the event that completes the task."""
    state, asked, report = run.state, given.commands, signals.NO_REPORT
    state.is_foreign = most_bytes == limits.PAYLOAD_BYTES
    moves.advanced_by(run, given.build, given.is_pinned)
    if state.failed_tasks:
        system_attributes.note_recovery(state)
    if asked and isinstance(first := asked[0], OtherCommand) and _is_report(first):
        report, asked = signals.read_report(first.command, state), asked[1:]
    if state.unread or report is not signals.NO_REPORT:
        signals.take_report(state, report)
    if len(asked) > 1 and any(map(_closes, asked[:-1])):
        raise InvalidArgument("invalid command sequence: a command follows the closing one")
    state.sticky, timeout = "" if state.pause else given.sticky, given.sticky_timeout
    state.sticky_timeout = (
        min(timeout, _LONGEST_STICKY_TIMEOUT) if timeout > 0 else _DEFAULT_STICKY_TIMEOUT
    )
    if state.queries:
        queries.take_answers(run, given.query_results)
    # Rejections have no command. They go first, since a closing command would drop their updates.
    messages = {}
    for message in {message.id: message for message in given.messages}.values():
        if updates.is_rejection(message):
            _take(run, message)
        else:
            messages[message.id] = message
    if task.speculative and not asked and _leaves_no_trace(run, given):
        completed = Completed(state.next_event_id - 1, is_discarded=True)
    else:
        _record(run, task, given, about_worker)
        if given.writes or given.maps or given.mapped:
            _take_progress(run, given)
        answer = Answer(run, state.next_event_id - 1, given.identity, most_bytes, asked, report)
        _apply(answer, asked, messages)
        completed = Completed(state.next_event_id - 1, False, answer.begun, answer.eager)
    for message in () if state.closed_at else messages.values():
        _take(run, message)
    if state.updates and not given.forces_next:
        updates.reject_ignored(run)

    state.task, state.task_attempt = None, 1
    state.task_failure, state.wants_to_close = b"", False
    if (state.buffer and run.flush_buffer()) or given.forces_next:
        since = task.heartbeating_since or task.scheduled_at
        run.schedule_task(heartbeating_since=since if is_empty_heartbeat(given) else 0)
    elif state.updates and updates.unsent(run):
        run.schedule_task(speculative=given.takes_next)
    queries.release(run)
    return completed


def _take_progress(run: Run, given: Completion) -> None:
    state, records = run.state, run.records
    state.mapped = max(state.mapped, given.mapped)
    for write in given.writes:
        state.streams = stream_rules.append(records, state.key, state.streams, write, state.type)
    maps = [Map(Map.key_for(state.key, f"{one.number:09}"), one) for one in given.maps]
    records.preload(Map, [one.key for one in maps])
    for one in maps:
        records.put(one)


def _leaves_no_trace(run: Run, given: Completion) -> bool:
    # The worker has also seen the last task's command events, and must be able to see them again.
    seen = run.state.next_event_id - run.state.previous_started_id - 2
    return (
        not given.forces_next
        and all(map(updates.is_rejection, given.messages))
        and seen <= (10 if given.can_see_again else 0)
    )


def _record(run: Run, task: Task, given: Completion, about_worker: bytes) -> None:
    if task.unstored:
        run.store_task()
    if len(run.state.tail) > _SHORT_TAIL:
        run.end_chunk()  # here, so that the tail has all that the next sticky task carries
    ids = task.scheduled_id, task.started_id
    run.add(TaskCompleted(0, run.now, *ids, given.identity, given.flags, about_worker))
    run.state.previous_started_id = task.started_id


def _apply(answer: Answer, asked: list[AnyCommand], messages: dict[str, Message]) -> None:
    for one in asked:
        if isinstance(one, OtherCommand) and one.command.command_type == _PROTOCOL_MESSAGE:
            id = one.command.protocol_message_command_attributes.message_id
            _take(answer.run, messages.pop(id, Message(id=id)))
        else:
            commands.apply(answer, one)
    answer.hand_over()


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
    if bad.cause == "BAD_UPDATE_WORKFLOW_EXECUTION_MESSAGE":  # or each retry would bring it again
        for update in updates.unsent(run):
            updates.drop(run, update)
    if bad.ends_run and not is_native:
        tasks.end(run, "workflow_task_failed", cause=cause, failure=failure, identity=identity)
        closing.terminate(run, str(bad))
    elif state.task_attempt == 1 or is_unhandled:
        tasks.fail(run, cause, failure, identity)
    # A later attempt is left to time out, which slows the worker's retries.
