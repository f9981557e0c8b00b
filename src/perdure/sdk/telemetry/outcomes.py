"""What a worker logs and counts of the work that fails on it."""

import logging
from typing import Any

from temporalio.api.failure.v1 import Failure
from temporalio.api.history.v1 import HistoryEvent

from perdure.core.failures import headline
from perdure.core.retry import read_retry_policy
from perdure.core.time import Instant, read_span
from perdure.protocol.messages import Kind, Task
from perdure.sdk.converter.failures import format_traceback
from perdure.sdk.telemetry import metrics

log = logging.getLogger("perdure.worker")


def is_last_attempt(task: Task, failure: Failure, now: Instant) -> bool:
    """As the engine will decide, unless an operator has changed the options meanwhile."""
    options = task.options
    if options.retry.refuses(failure, task.attempt - task.unspent):
        return True
    asked = read_span(failure.application_failure_info.next_retry_delay, "retry_after")
    next_at = now + (asked or options.retry.delay_after(task.attempt))
    return 0 < options.schedule_to_close <= next_at - task.created_at - options.start_delay


def note_failure(
    kind: Kind, name: str, id: str, attempt: int, failure: Failure, is_final: bool
) -> None:
    if is_final:
        metrics.count_final_failure(kind, name)
    level = logging.ERROR if is_final else logging.WARNING if attempt == 1 else logging.INFO
    if log.isEnabledFor(level):
        text = headline(failure)
        if level > logging.INFO or log.isEnabledFor(logging.DEBUG):
            text = f"{text}\n{format_traceback(failure)}".rstrip()
        ending = "failed for good" if is_final else "failed"
        log.log(level, "%s (id %s) %s on attempt %d: %s", name, id, ending, attempt, text)


def note_close(name: str, id: str, first_event: HistoryEvent, closing: Any) -> None:
    if closing.command.HasField("fail_workflow_execution_command_attributes"):
        failure = closing.command.fail_workflow_execution_command_attributes.failure
        started = first_event.workflow_execution_started_event_attributes
        is_retried = started.HasField("retry_policy") and not (
            read_retry_policy(started.retry_policy).refuses(failure, started.attempt)
        )
        note_failure("workflow", name, id, started.attempt, failure, not is_retried)
