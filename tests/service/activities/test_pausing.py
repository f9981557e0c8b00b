"""A pause only holds the work, through either of Temporal's two ways to ask for one."""

import pytest
from temporalio.api.workflowservice import v1 as api

from tests.engine.workflows import Flow, activity
from tests.harness import NAMESPACE, every

TWICE = every(1, maximum_attempts=2)


@pytest.mark.parametrize("unpaused_first", [False, True])
def test_attempts_that_a_pause_stops_are_not_spent(engine, clock, unpaused_first):
    job = engine.start(retry=TWICE)
    for _ in range(3):
        task = engine.poll()
        job.do("Pause")
        steps = [lambda task=task: task.fail(type="ActivityPause"), lambda: job.do("Unpause")]
        for step in reversed(steps) if unpaused_first else steps:
            step()
        clock.advance(1)
    for state in ("SCHEDULED", "FAILED"):
        engine.poll().fail(type="ActivityPause")  # with no pause, it is a failure like any other
        assert job.state == state
        clock.advance(1)


def steer(engine, action, is_by_execution):
    about = {"namespace": NAMESPACE, "identity": "ada"}
    about |= {"reason": "incident"} if action == "Pause" else {}
    if is_by_execution:
        kind = getattr(api, f"{action}ActivityExecutionRequest")
        return engine.call(kind(workflow_id="order", activity_id="a", **about))
    kind = getattr(api, f"{action}ActivityRequest")
    return engine.call(kind(execution={"workflow_id": "order"}, id="a", **about))


@pytest.mark.parametrize(
    "actions",
    ["Pause Pause fail Unpause", "Reset Pause fail Unpause", "Reset Reset Unpause", "fail Reset"],
)
def test_both_ways_do_the_same_to_a_workflows_step(engine, actions):
    seen = []
    for is_by_execution in (False, True):
        (flow := Flow(engine).start()).step(activity(retry_policy=TWICE))
        task, states = engine.poll(), []
        for action in actions.split():
            task.fail() if action == "fail" else steer(engine, action, is_by_execution)
            states.append(flow.describe().pending_activities[0])
            if states[-1].paused:
                assert states[-1].pause_info.manual.reason == "incident"
        seen.append(states)
        flow.do("Terminate")
    assert seen[0] == seen[1]
