"""Every way in which Perdure may differ from the reference server, Temporal 1.31."""

import re
from collections.abc import Callable, Iterable

from interop.histories.steps import QUERY, SIGNAL_WITH_START, TERMINATE, Step
from interop.traces.facts import Facts
from interop.traces.steps import BY_ID, FAIL

# Each reason, with a pattern for the differences that it covers, as `_describe` words them.
ALLOWED = {
    # Features that Perdure does not have.
    "worker versioning": r"BuildIds|worker_version|auto_reset_points",
    "finding workflows by their troubles": r"^missing .*Temporal(PauseInfo|ReportedProblems)",
    # Changes in Temporal 1.32, which Perdure follows.
    "replies name the first run": r"^extra reply.*\.first_execution_run_id ",
    "eager activities have their retry policy": r"^extra reply\.activity_tasks.*retry_policy",
    "a backoff is described only while it lasts": r"^missing .*\.current_retry_interval ",
    # Perdure's own choices.
    "a failing task's timeout grows without jitter": (
        r"^other .*workflow_task_scheduled.start_to_close_timeout = \d+\.\d+s"
    ),
    "a cancel replaces a pause": r"^missing .*(paused |pause_info).*\(canceling\)",
    "a closed run has nothing pending": r"^missing describe.*\.pending_.* \(closed\)",
    "an activity shows the options in force": (
        r"^extra .*(pending_activities|activity_tasks).*(non_retryable_error_types|priority)"
    ),
    "an attempt that timed out has an end": (
        r"^extra .*\.last_attempt_complete_time |\.current_retry_interval = \d{8} minutes"
    ),
    "an attempt that ends while paused is described like any other": (
        r"pending_activities.*\.(scheduled_time|last_failure).* \(paused\)"
    ),
    "an activity's time starts afresh in a reset run": r" reply\.scheduled_time .* \(reset\)",
    "a task that is stored late names the worker that took it": (
        r"workflow_task_started\.identity = (None|history-service) "
    ),
    "an eager task is told the history's size": r"^extra .*\.3\.workflow_task_started.history_size",
}
# Steps that would leave the servers in different states, given the earlier steps and the queries
# and updates that are waiting.
AVOIDED: dict[str, Callable[[Step, list[Step], Iterable[Step]], bool]] = {
    "1.31 drops the heartbeat details of a failure reported by id": lambda step, *_: (
        step.method == FAIL + BY_ID and step.fields["last_heartbeat_details"] is not None
    ),
    "Temporal never answers a query that is waiting at a terminate": lambda step, _, waiting: (
        step.method == TERMINATE and any(call.method == QUERY for call in waiting)
    ),
    "Temporal loses a timer that one task cancels and starts again": lambda step, *_: (
        str(step.fields).count("'timer_id': 't'") > 1
    ),
    "Perdure answers a repeated signal-with-start as it did at first": lambda step, earlier, _: (
        step.method == SIGNAL_WITH_START
        and any(other.fields.get("request_id") == step.fields["request_id"] for other in earlier)
    ),
}
_ALLOWED = re.compile("|".join(ALLOWED.values()))
_SIGNS = {
    "closed": ".close_time=",
    "reset": ".last_reset_time=",
    "paused": ".paused=",
    "canceling": "STATE_CANCEL_REQUESTED",
}


def is_avoided(step: Step, earlier: list[Step], waiting: Iterable[Step]) -> bool:
    return any(avoids(step, earlier, waiting) for avoids in AVOIDED.values())


def is_masked(step: Step, path: str, reference: Facts, subject: Facts) -> bool:
    return bool(_ALLOWED.search(_describe(step, path, reference, subject)))


def _describe(step: Step, path: str, reference: Facts, subject: Facts) -> str:
    """Such as "missing reply.attempt = 1 (closed)", with the value that the reference gives."""
    how = "extra" if path not in reference else "missing" if path not in subject else "other"
    run = path.partition(".")[0] if path.startswith("describe") else f"describe[{step.workflow}]"
    about_run = " ".join(
        f"{name}={value}" for name, value in reference.items() if name.startswith(run)
    )
    states = [f"({state})" for state, sign in _SIGNS.items() if sign in about_run]
    return f"{how} {path} = {reference.get(path)} {' '.join(states)}"
