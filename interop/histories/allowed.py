"""Every way in which Perdure may differ from the reference server, Temporal 1.31."""

import re

from interop.histories.steps import Step
from interop.traces.facts import Facts

# Each reason, with a pattern for the differences that it covers, as `_describe` words them.
ALLOWED = {
    # Features that Perdure does not have.
    "worker versioning": r"BuildIds|worker_version|auto_reset_points",
    "finding workflows by their paused activities": r"^missing .*TemporalPauseInfo",
    # Changes in Temporal 1.32, which Perdure follows.
    "replies name the first run": r"^extra reply.*\.first_execution_run_id ",
    "eager activities have their retry policy": r"^extra reply\.activity_tasks.*retry_policy",
    "a backoff is described only while it lasts": r"^missing .*\.current_retry_interval ",
    # Perdure's own choices.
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
_ALLOWED = re.compile("|".join(ALLOWED.values()))
_SIGNS = {"closed": ".close_time", "reset": ".last_reset_time", "paused": ".paused"}


def is_masked(step: Step, path: str, reference: Facts, subject: Facts) -> bool:
    return bool(_ALLOWED.search(_describe(step, path, reference, subject)))


def _describe(step: Step, path: str, reference: Facts, subject: Facts) -> str:
    """Such as "missing reply.attempt = 1 (closed)", with the value that the reference gives."""
    how = "extra" if path not in reference else "missing" if path not in subject else "other"
    run = path.partition(".")[0] if path.startswith("describe") else f"describe[{step.workflow}]"
    about_run = [name for name in reference if name.startswith(run)]
    states = [
        f"({state})" for state, sign in _SIGNS.items() if any(n.endswith(sign) for n in about_run)
    ]
    return f"{how} {path} = {reference.get(path)} {' '.join(states)}"
