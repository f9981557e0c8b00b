"""Every way in which Perdure may differ from the reference server, Temporal 1.31."""

import re
from collections.abc import Callable

from interop.histories.player import Player
from interop.histories.steps import (
    QUERY,
    RESET_ACTIVITY,
    SIGNAL_WITH_START,
    START,
    TERMINATE,
    UPDATE,
    Step,
)
from interop.traces.facts import Facts
from interop.traces.steps import BY_ID, FAIL, POLL

# Each reason, with a pattern for the differences that it covers, as `_describe` words them.
ALLOWED = {
    # Features that Perdure has only in part.
    "worker versioning": r"BuildIds|worker_version|auto_reset_points",
    "finding workflows by their troubles": r"^missing .*Temporal(PauseInfo|ReportedProblems)",
    # Changes in Temporal 1.32, which Perdure follows.
    "replies name the first run": r"^extra reply.*\.first_execution_run_id ",
    "replies to signals and updates link to their events": r"^extra .*[._]link\.workflow",
    "a signal's event has its request id": r"^extra .*workflow_execution_signaled\.request_id ",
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
    "a reset run's times start afresh": r"( reply\.scheduled|\.execution)_time .* \(reset\)",
    "a task that is stored late names the worker that took it": (
        r"workflow_task_started\.identity = (None|history-service) "
    ),
    "an eager task is told the history's size": r"^extra .*\.3\.workflow_task_started.history_size",
}
# Steps that would leave the servers in different states, given the earlier steps and the reference.
AVOIDED: dict[str, Callable[[Step, list[Step], Player], bool]] = {
    # Faults of the reference.
    "it drops the heartbeat details of a failure reported by id": lambda step, *_: (
        step.method == FAIL + BY_ID and step.fields["last_heartbeat_details"] is not None
    ),
    "it never answers a query that is waiting at a terminate": lambda step, _, server: (
        step.method == TERMINATE and any(call.method == QUERY for call in server.calls.values())
    ),
    "it loses a timer that one task cancels and starts again": lambda step, *_: (
        str(step.fields).count("'timer_id': 't'") > 1
    ),
    "it cannot send an update again that a reset has put in the history": lambda step, _, server: (
        step.method == UPDATE
        and step.workflow in server.runs
        and bool(server.runs[step.workflow].find("workflow_execution_update_admitted"))
    ),
    # Perdure's own choices.
    "a repeated signal-with-start is answered as it was at first": lambda step, earlier, _: (
        step.method == SIGNAL_WITH_START and _is_repeat(step, earlier)
    ),
    "a repeated start is known by the runs that follow its own": lambda step, earlier, server: (
        step.method == START
        and _is_repeat(step, earlier)
        and step.workflow in server.runs
        and bool(server.runs[step.workflow].began.continued_execution_run_id)
    ),
    "an attempt that was reset may still report, and attempt 1 follows": lambda step, earlier, _: (
        step.method.startswith(("RespondActivity", "RecordActivity")) and _was_reset(step, earlier)
    ),
}
_ALLOWED = re.compile("|".join(ALLOWED.values()))
_SIGNS = {
    "closed": ".close_time=",
    "reset": ".last_reset_time=",
    "paused": ".paused=",
    "canceling": "STATE_CANCEL_REQUESTED",
}


def is_avoided(step: Step, earlier: list[Step], reference: Player) -> bool:
    return any(avoids(step, earlier, reference) for avoids in AVOIDED.values())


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


def _is_repeat(step: Step, earlier: list[Step]) -> bool:
    return any(other.fields.get("request_id") == step.fields["request_id"] for other in earlier)


def _was_reset(step: Step, earlier: list[Step]) -> bool:
    """Whether the step's activity has been reset since it was last picked up."""
    own = (s.method for s in earlier if (s.workflow, s.activity) == (step.workflow, step.activity))
    return [method for method in own if method in (POLL, RESET_ACTIVITY)][-1:] == [RESET_ACTIVITY]
