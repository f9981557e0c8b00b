"""Where the reference server, Temporal 1.31, differs from 1.32, which Perdure follows."""

from collections.abc import Callable
from dataclasses import dataclass

from temporalio.api.activity.v1 import ActivityExecutionInfo

from interop.traces.facts import Facts
from interop.traces.steps import BY_ID, COMPLETE, CONFIRM_CANCEL, HEARTBEAT, Step
from interop.traces.timers import is_scheduled


@dataclass(frozen=True)
class Change:
    # Steps that would leave the servers in different states, given the reference's state.
    avoids: Callable[[Step, ActivityExecutionInfo], bool] = lambda step, info: False
    # Facts that may differ, given the step, the fact's path and the facts of both servers.
    masks: Callable[[Step, str, Facts, Facts], bool] = lambda step, path, reference, subject: False


def _within_timeout(kind: str, part: str) -> Callable[[Step, str, Facts, Facts], bool]:
    """Masks one part of a failure, if the reference says that it is that kind of timeout."""

    def masks(step: Step, path: str, reference: Facts, subject: Facts) -> bool:
        failure, found, _ = path.partition(f".{part}")
        return bool(found) and reference.get(f"{failure}.timeout_failure_info.timeout_type") == kind

    return masks


CHANGED_SINCE_1_31 = {
    "there is no pause": Change(avoids=lambda step, info: step.method == "PauseActivityExecution"),
    "start_delay is ignored": Change(avoids=lambda step, info: "start_delay" in step.fields),
    "outcomes have no retry_state": Change(
        masks=lambda step, path, reference, subject: path.endswith(".outcome.retry_state")
    ),
    "a heartbeat timeout has no details": Change(
        masks=_within_timeout(
            "TIMEOUT_TYPE_HEARTBEAT", "timeout_failure_info.last_heartbeat_details"
        )
    ),
    "a schedule-to-close timeout loses the previous failure": Change(
        masks=_within_timeout("TIMEOUT_TYPE_SCHEDULE_TO_CLOSE", "cause")
    ),
    "completing by id before pickup is NOT_FOUND": Change(
        avoids=lambda step, info: step.method == COMPLETE + BY_ID and is_scheduled(info)
    ),
    "a heartbeat by id after the first attempt is NOT_FOUND": Change(
        avoids=lambda step, info: step.method == HEARTBEAT + BY_ID and info.attempt > 1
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
