"""The overview's groups: executions with one error, and activities that one limit holds back."""

from collections import defaultdict
from datetime import UTC, datetime

from temporalio.api.failure.v1 import Failure

from perdure.core import failures, limit_counters, trouble
from perdure.core.activity.state import Activity
from perdure.core.filter_text import quoted
from perdure.core.limit_counters import LimitCounter
from perdure.core.time import DAY, MINUTE, SECOND, Instant
from perdure.core.workflow.state import Workflow
from perdure.engine import Reader
from perdure.engine.surveys import ErrorGroup, Survey
from perdure.protocol.insight import Example, Problem
from perdure.protocol.messages import Wait
from perdure.service.diagnosis import Diagnosis

_MOST_GROUPS = 20  # of each kind
_MOST_EXAMPLES = 10
_FAILURES_SHOWN_FOR = 7 * DAY


def errors(survey: Survey, diagnosis: Diagnosis, now: Instant) -> list[Problem]:
    since = max(now - _FAILURES_SHOWN_FOR, 0)
    since -= since % (60 * MINUTE)  # so that the filter rarely changes
    return [
        _error(diagnosis, group, closed_since)
        for kind, closed_since in ((Activity, None), (Workflow, None), (Activity, since))
        for group in survey.error_groups(kind, closed_since, _MOST_GROUPS, _MOST_EXAMPLES)
        if group.examples
    ]


def _error(diagnosis: Diagnosis, group: ErrorGroup, closed_since: Instant | None) -> Problem:
    first = group.examples[0]
    if isinstance(first, Workflow):
        kind, failure = "blocked", first.task_failure
    else:
        kind = (
            "failed" if first.closed_at else "paused" if group.paused == group.size else "failing"
        )
        failure = trouble.failure_of(first) or first.last_failure
    text = failures.headline(Failure.FromString(failure))[:500]
    wait = wait_of(diagnosis, first)
    if wait is not None and wait.kind == "unknown_name":
        kind, text = wait.kind, wait.text
    examples, filter = list(map(example, group.examples)), _members(group, closed_since)
    return Problem(kind, first.type, text, group.size, examples, group.error, filter)


def _members(group: ErrorGroup, closed_since: Instant | None) -> str:
    first = group.examples[0]
    tests = [f"{type(first).__name__}Type = {quoted(first.type)}"]
    tests.append(f"ErrorGroup = {quoted(group.error)}")
    if closed_since is not None:
        tests.append(f"CloseTime >= '{datetime.fromtimestamp(closed_since // SECOND, UTC):%FT%TZ}'")
    elif isinstance(first, Activity):
        tests.append("InWorkflow = true" if first.owner else "CloseTime IS NULL")
    return " AND ".join(tests)


def held_by_limits(reader: Reader, survey: Survey, namespace: str) -> list[Problem]:
    lines: dict[str, list[LimitCounter]] = defaultdict(list)
    for counter in reader.load_all(LimitCounter, namespace):
        if counter.waiting:
            lines[limit_counters.limit_and_key(counter.key[2])[0]].append(counter)
    sizes = {name: sum(counter.waiting for counter in full) for name, full in lines.items()}
    problems = []
    for name in sorted(sizes, key=lambda name: -sizes[name])[:_MOST_GROUPS]:
        longest = max(lines[name], key=lambda counter: counter.waiting)
        if waiting := survey.first_in_line(longest.key[2], _MOST_EXAMPLES):
            keys = f" for {len(lines[name]):,} keys" if len(lines[name]) > 1 else ""
            text = f"the limit {name!r} is reached{keys}"
            problems.append(Problem("limited", name, text, sizes[name], [*map(example, waiting)]))
    return problems


def wait_of(diagnosis: Diagnosis, run: Activity | Workflow) -> Wait | None:
    return diagnosis.of(run) if isinstance(run, Activity) else diagnosis.of_workflow(run)


def example(run: Activity | Workflow) -> Example:
    if isinstance(run, Workflow):
        return Example("workflow", run.id, run.run_id, "", run.task_attempt, run.created_at)
    run_id, workflow_id = (run.owner.run_id, run.owner.id) if run.owner else (run.run_id, "")
    return Example("activity", run.id, run_id, workflow_id, run.attempt, run.created_at)
