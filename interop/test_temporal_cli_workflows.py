"""Temporal's own `temporal` command, unchanged, on workflows and their activities."""

import asyncio
from concurrent.futures import Future, ThreadPoolExecutor

import pytest
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from interop.cli_workflows import Basket, Delegate, Receipt

QUEUE = "cli-workflows"


@pytest.fixture(scope="module", autouse=True)
def worker(perdure):
    async def work():
        async with Worker(
            await Client.connect(perdure),
            task_queue=QUEUE,
            workflows=[Basket, Delegate, Receipt],
            workflow_runner=UnsandboxedWorkflowRunner(),
            debug_mode=True,  # no deadlock detection, which a busy machine would trip
        ):
            await asyncio.wrap_future(finished)

    finished = Future()
    with ThreadPoolExecutor() as pool:
        working = pool.submit(asyncio.run, work())
        yield
        finished.set_result(None)
        working.result()


class Workflow:
    def __init__(self, cli):
        self._cli = cli

    def text(self, command, succeeds=True):
        return self._cli.text(f"workflow {command} -w {self._cli.name}", succeeds)

    def json(self, command):
        return self._cli.json(f"workflow {command} -w {self._cli.name}")

    def status(self, options=""):
        info = self.json(f"describe {options}")["workflowExecutionInfo"]
        return info["status"].removeprefix("WORKFLOW_EXECUTION_STATUS_")

    def items(self):
        return self.json("query --name items")["queryResult"][0]

    def control(self, command):
        return self._cli.text(f"activity {command} -w {self._cli.name} -a job")

    def pending(self):
        [activity] = self.json("describe")["pendingActivities"]
        return activity


@pytest.fixture
def workflow(cli):
    return Workflow(cli)


@pytest.fixture
def basket(workflow):
    """A running workflow that holds tea. Gives its run id."""
    started = workflow.json(f"start -t {QUEUE} --type Basket --memo 'owner=\"ada\"'")
    workflow.text("""signal --name put --input '"tea"'""")
    return started["runId"]


@pytest.fixture
def picked_up(workflow, cli):
    workflow.text(f"start -t {QUEUE} --type Delegate")
    return cli.pick_up()


@pytest.fixture
def backing_off(cli, picked_up):
    failure = {"message": "disk is full", "application_failure_info": {}}
    cli.call("RespondActivityTaskFailed", task_token=picked_up.task_token, failure=failure)


def test_started_workflow_is_described(workflow, basket):
    info = workflow.json("describe")["workflowExecutionInfo"]

    assert info["execution"]["runId"] == basket
    assert info["status"] == "WORKFLOW_EXECUTION_STATUS_RUNNING"
    assert "owner" in info["memo"]["fields"]
    assert "Basket" in workflow.text("describe")


def test_running_id_is_refused(workflow, basket):
    again = f"start -t {QUEUE} --type Basket --fail-existing"

    assert "already" in workflow.text(again, succeeds=False)


def test_unknown_workflow_is_not_found(workflow):
    assert "not found" in workflow.text("describe", succeeds=False)


def test_execute_waits_and_show_prints_the_history(workflow):
    executed = workflow.json(f"""execute -t {QUEUE} --type Receipt --input '["tea", "jam"]'""")

    assert executed["result"] == "tea and jam"
    assert [event["eventType"] for event in workflow.json("show")["events"]] == [
        "EVENT_TYPE_WORKFLOW_EXECUTION_STARTED",
        "EVENT_TYPE_WORKFLOW_TASK_SCHEDULED",
        "EVENT_TYPE_WORKFLOW_TASK_STARTED",
        "EVENT_TYPE_WORKFLOW_TASK_COMPLETED",
        "EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED",
    ]
    assert "tea and jam" in workflow.text("show --follow")


def test_signal_leads_to_a_result_and_trace_shows_the_child(workflow, basket):
    workflow.text("signal --name check_out")

    assert workflow.json("result")["result"] == "tea"
    assert "Receipt" in workflow.text("trace --no-fold")


def test_signal_with_start_starts_once(workflow):
    put = f"signal-with-start -t {QUEUE} --type Basket --signal-name put --signal-input"

    first, second = workflow.json(f"{put} 1"), workflow.json(f"{put} 2")

    assert first["runId"] == second["runId"]
    assert workflow.items() == [1, 2]


def test_queries(workflow, basket):
    assert workflow.items() == ["tea"]
    assert "workflow: Basket" in workflow.text("stack")
    assert "check_out" in workflow.text("metadata")
    assert "not found" in workflow.text("query --name missing", succeeds=False)


def test_update_is_rejected_or_answered(workflow, basket):
    refusal = workflow.text("""update execute --name take --input '"jam"'""", succeeds=False)
    assert "there is no jam" in refusal

    workflow.text(
        """update start --name take --input '"tea"' --update-id u --wait-for-stage accepted"""
    )

    assert workflow.json("update result --update-id u")["result"] == 0
    assert workflow.json("update describe --update-id u")["stage"] == "Completed"


def test_update_with_start(workflow, basket):
    start = f"-t {QUEUE} --type Basket --id-conflict-policy UseExisting"
    update = """--update-name take --update-input '"tea"'"""

    workflow.text(f"execute-update-with-start {start} {update}")

    assert not workflow.items()


def test_cancel(workflow, basket):
    workflow.text("cancel")

    assert "CANCELED" in workflow.text("result", succeeds=False)
    assert workflow.status() == "CANCELED"


def test_terminate(workflow, basket):
    workflow.text("terminate --reason stuck")

    assert workflow.status() == "TERMINATED"
    assert "stuck" in workflow.text("show --detailed")


@pytest.mark.parametrize("point", ["FirstWorkflowTask", "LastWorkflowTask"])
def test_reset_starts_a_run_that_keeps_the_signals(workflow, basket, point):
    assert workflow.items() == ["tea"]

    workflow.text(f"reset --type {point} --reason 'bad deploy'")

    assert (workflow.status(f"-r {basket}"), workflow.status()) == ("TERMINATED", "RUNNING")
    assert workflow.items() == ["tea"]


def test_delete(workflow, basket, cli):
    workflow.text("delete")

    assert cli.listed(f"WorkflowId = '{cli.name}'", 0, "workflow") == []
    assert "not found" in workflow.text("describe", succeeds=False)


def test_list_and_count(workflow, basket, cli):
    workflow.text("terminate")
    latest = workflow.json(f"start -t {QUEUE} --type Basket")["runId"]
    ours = f"WorkflowId = '{cli.name}'"

    [closed] = cli.listed(f"{ours} AND ExecutionStatus = 'Terminated'", 1, "workflow")
    [running] = cli.listed(f"{ours} AND ExecutionStatus = 'Running'", 1, "workflow")
    assert (closed["execution"]["runId"], running["execution"]["runId"]) == (basket, latest)
    assert cli.json(f'workflow count -q "{ours}"')["count"] == "2"
    assert "Terminated" in cli.text(f'workflow count -q "{ours} GROUP BY ExecutionStatus"')


def test_activity_is_completed(workflow, picked_up):
    workflow.control("complete --result 42")

    assert workflow.json("result")["result"] == 42


def test_failed_activity_fails_its_workflow(workflow, picked_up):
    workflow.control("fail --reason 'disk is full'")

    assert "disk is full" in workflow.text("result", succeeds=False)


def test_retrying_activity_is_described(workflow, backing_off):
    pending = workflow.pending()

    assert (pending["attempt"], pending["lastFailure"]["message"]) == (2, "disk is full")


def test_paused_activity_runs_at_once_when_unpaused(workflow, backing_off, cli):
    workflow.control("pause --reason 'clearing the disk'")
    pending = workflow.pending()
    assert pending["state"] == "PENDING_ACTIVITY_STATE_PAUSED"
    assert pending["pauseInfo"]["manual"]["reason"] == "clearing the disk"

    workflow.control("unpause")

    assert cli.pick_up().attempt == 2


def test_reset_activity_starts_over(workflow, backing_off, cli):
    workflow.control("reset")

    assert cli.pick_up().attempt == 1


def test_updated_options_end_the_backoff(workflow, backing_off, cli):
    workflow.control("update-options --retry-initial-interval 1ms --start-to-close-timeout 7m")

    assert cli.pick_up().attempt == 2
    assert workflow.pending()["activityOptions"]["startToCloseTimeout"] == "420s"
