"""What happens to a run that asks for too much."""

from itertools import pairwise

import pytest
from temporalio.api.failure.v1 import Failure

from perdure.core import limits
from perdure.core.errors import InvalidArgument
from perdure.core.workflow import capacity
from tests.engine.workflows import Flow, activity, child, finish, give_up, timer
from tests.harness import payloads


@pytest.fixture
def flow(engine):
    return Flow(engine).start()


def chain_of_causes(length):
    failure = innermost = Failure(message="outer")
    for number in range(length):
        innermost = innermost.cause
        innermost.message = f"cause {number}"
    return failure


def test_one_activity_too_many_fails_the_task_and_not_the_run(flow):
    flow.step(*(activity(str(number)) for number in range(1, 2001)))
    flow.signal()

    with pytest.raises(InvalidArgument, match="PendingActivitiesLimitExceeded"):
        flow.step(activity("2001"))

    flow.step(finish())
    assert flow.status == "COMPLETED"


def test_ending_that_can_never_be_stored_terminates_the_run(flow):
    with pytest.raises(InvalidArgument):
        flow.step(finish("x" * limits.PAYLOAD_BYTES))

    assert flow.status == "TERMINATED"
    assert "WorkflowExecutionAttributes" in flow.last("terminated").reason


def test_a_long_chain_of_causes_keeps_both_its_ends(flow):
    flow.step(give_up(chain_of_causes(90)))

    link, messages = flow.last("failed").failure, []
    while link.message:
        messages.append(link.message)
        link = link.cause
    assert (messages[0], messages[-1], len(messages)) == ("outer", "cause 89", 51)
    assert "left out" in messages[20]


def test_task_failure_with_endless_causes_is_cut(flow):
    flow.fail(flow.poll(), chain_of_causes(90))

    assert flow.last("task_failed").failure.cause.message == "outer"
    assert flow.poll().attempt == 2


def test_overfull_buffer_ends_the_task_and_loses_no_signal(flow):
    flow.step()
    flow.signal()
    flow.poll()

    for _ in range(3):
        flow.signal(input=payloads("x" * 800_000))

    assert flow.outline()[7:] == ["task_failed", *["signaled"] * 3, "task_scheduled"]


def test_overlong_history_terminates_the_run(flow, monkeypatch):
    monkeypatch.setattr(capacity, "MOST_EVENTS", 300)

    flow.step(*(timer(str(number), 60) for number in range(300)))

    assert "history count exceeds limit" in flow.last("terminated").reason
    assert [event.event_id for event in flow.history()] == list(range(1, 306))


def test_signal_past_the_limit_is_refused(flow, monkeypatch):
    monkeypatch.setattr(capacity, "MOST_SIGNALS", 1)
    flow.signal(request_id="once")
    flow.signal(request_id="once")

    with pytest.raises(InvalidArgument, match="limit for signal events"):
        flow.signal()


def test_a_wide_fan_out_is_stored_in_small_chunks_and_reads_back_whole(flow, database):
    flow.step(*(child(f"child-{number}") for number in range(300)))

    history = flow.history()
    assert [event.event_id for event in history] == list(range(1, len(history) + 1))
    started = [
        event.child_workflow_execution_started_event_attributes
        for event in history
        if event.HasField("child_workflow_execution_started_event_attributes")
    ]
    assert [one.workflow_execution.workflow_id for one in started] == [
        f"child-{number}" for number in range(300)
    ]
    ends = [0, *(end for (end,) in database.sql("SELECT last_id FROM history ORDER BY last_id"))]
    assert max(later - earlier for earlier, later in pairwise(ends)) == 128
