"""Where the reference server, Temporal 1.31, differs from 1.32, which Perdure follows."""

from collections.abc import Callable
from dataclasses import dataclass

from temporalio.api.activity.v1 import ActivityExecutionInfo

from interop.traces.facts import Facts
from interop.traces.steps import BY_ID, CANCEL, COMPLETE, CONFIRM_CANCEL, FAIL, Step
from interop.traces.timers import is_scheduled


@dataclass(frozen=True)
class Change:
    # Steps that would leave the servers in different states, given the reference's state.
    avoids: Callable[[Step, ActivityExecutionInfo], bool] = lambda step, info: False
    # Facts that may differ, given the step, the fact's path and the facts of both servers.
    masks: Callable[[Step, str, Facts, Facts], bool] = lambda step, path, reference, subject: False


def _only_in_subject(*parts: str) -> Callable[[Step, str, Facts, Facts], bool]:
    return lambda step, path, reference, subject: (
        path not in reference and any(part in path for part in parts)
    )


CHANGED_SINCE_1_31 = {
    "there is no pause": Change(avoids=lambda step, info: step.method == "PauseActivityExecution"),
    "start_delay is ignored": Change(avoids=lambda step, info: "start_delay" in step.fields),
    "outcomes have no retry_state": Change(
        masks=lambda step, path, reference, subject: path.endswith(".outcome.retry_state")
    ),
    "timeouts have no heartbeat details and no previous failure": Change(
        masks=_only_in_subject("timeout_failure_info.last_heartbeat_details", "failure.cause")
    ),
    "some fields are never set": Change(
        masks=_only_in_subject(
            "reply.link", ".execution_time", ".total_heartbeat_count", ".state_size_bytes"
        )
    ),
    "a backoff stays in the description after it has ended": Change(
        masks=lambda step, path, reference, subject: (
            path not in subject
            and path.endswith((".current_retry_interval", ".next_attempt_schedule_time"))
        )
    ),
    "lists show an internal search attribute": Change(
        masks=lambda step, path, reference, subject: (
            path.startswith("reply.executions.") and ".search_attributes" in path
        )
    ),
    "a timeout with no time left for a retry keeps its own type": Change(
        masks=lambda step, path, reference, subject: (
            path.endswith((".message", ".timeout_type"))
            and subject.get(path.partition("failure.")[0] + "failure.message", "").startswith(
                "Not enough time"
            )
        )
    ),
    "only application failures are retried": Change(
        avoids=lambda step, info: (
            step.method.startswith(FAIL) and step.fields["failure"] in (None, {"message": "bare"})
        )
    ),
    "timeouts listed as non-retryable are retried": Change(
        avoids=lambda step, info: "TemporalTimeout:Heartbeat" in str(step.fields)
    ),
    "repeating a cancel after the activity has closed is FAILED_PRECONDITION": Change(
        masks=lambda step, path, reference, subject: (
            step.method == CANCEL
            and path == "reply.code"
            and step.fields["request_id"] != ""
            and (reference[path], subject[path]) == ("FAILED_PRECONDITION", "OK")
        )
    ),
    "completing by id before pickup is NOT_FOUND": Change(
        avoids=lambda step, info: step.method == COMPLETE + BY_ID and is_scheduled(info)
    ),
    "any report by id after the first attempt is NOT_FOUND": Change(
        avoids=lambda step, info: step.method.endswith(BY_ID) and info.attempt > 1
    ),
    "the heartbeat details of a failure report are dropped": Change(
        avoids=lambda step, info: step.fields.get("last_heartbeat_details") is not None
    ),
    "confirming a cancel that nobody requested is FAILED_PRECONDITION": Change(
        masks=lambda step, path, reference, subject: (
            step.method.startswith(CONFIRM_CANCEL)
            and path == "reply.code"
            and (reference[path], subject[path]) == ("FAILED_PRECONDITION", "INVALID_ARGUMENT")
        )
    ),
}


def is_avoided(step: Step, info: ActivityExecutionInfo) -> bool:
    return any(change.avoids(step, info) for change in CHANGED_SINCE_1_31.values())


def is_masked(step: Step, path: str, reference: Facts, subject: Facts) -> bool:
    return any(c.masks(step, path, reference, subject) for c in CHANGED_SINCE_1_31.values())
