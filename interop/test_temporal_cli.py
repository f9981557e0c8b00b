"""Temporal's own `temporal` command, unchanged, on standalone activities and the server."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest


@pytest.fixture
def running(cli):
    cli.text(f"activity start {cli.job} --retry-maximum-attempts 1")
    cli.pick_up()


def test_cluster_is_healthy(cli):
    assert cli.text("operator cluster health").strip() == "SERVING"


def test_started_activity_is_described(cli):
    started = cli.json(f"activity start {cli.job} --priority-key 2 --retry-maximum-attempts 7")

    info = cli.describe()
    assert info["runId"] == started["runId"]
    assert info["runState"] == "PENDING_ACTIVITY_STATE_SCHEDULED"
    assert info["startToCloseTimeout"] == "60s"
    assert info["priority"]["priorityKey"] == 2
    assert info["retryPolicy"]["maximumAttempts"] == 7
    assert "resize" in cli.text(f"activity describe -a {cli.name}")


def test_running_id_is_refused(cli):
    cli.text(f"activity start {cli.job}")

    assert "already" in cli.text(f"activity start {cli.job}", succeeds=False)


def test_unknown_activity_is_not_found(cli):
    assert "not found" in cli.text(f"activity describe -a {cli.name}", succeeds=False)


def test_execute_waits_for_the_result(cli):
    with ThreadPoolExecutor() as pool:
        executed = pool.submit(cli.json, f"activity execute {cli.job} --input 21")
        assert cli.pick_up().input.payloads[0].data == b"21"
        cli.text(f"activity complete -a {cli.name} --result 42")

        assert executed.result()["result"] == 42


def test_completed_activity_gives_its_result(cli, running):
    cli.text(f"""activity complete -a {cli.name} --result '{{"width": 640}}'""")

    assert cli.json(f"activity result -a {cli.name}")["result"] == {"width": 640}


def test_failed_activity_gives_its_reason(cli, running):
    cli.text(f"activity fail -a {cli.name} --reason 'disk is full'")

    assert "disk is full" in cli.text(f"activity result -a {cli.name}", succeeds=False)
    assert cli.describe()["status"] == "ACTIVITY_EXECUTION_STATUS_FAILED"


def test_cancel_closes_a_scheduled_activity(cli):
    cli.text(f"activity start {cli.job}")
    cli.text(f"activity cancel -a {cli.name}")

    assert cli.describe()["status"] == "ACTIVITY_EXECUTION_STATUS_CANCELED"


def test_cancel_is_only_a_request_to_a_running_activity(cli, running):
    cli.text(f"activity cancel -a {cli.name} --reason obsolete")

    info = cli.describe()
    assert info["runState"] == "PENDING_ACTIVITY_STATE_CANCEL_REQUESTED"
    assert info["canceledReason"] == "obsolete"


def test_terminate_closes_a_running_activity(cli, running):
    cli.text(f"activity terminate -a {cli.name} --reason stuck")

    assert "stuck" in cli.text(f"activity result -a {cli.name}", succeeds=False)
    assert cli.describe()["status"] == "ACTIVITY_EXECUTION_STATUS_TERMINATED"


def test_list_and_count(cli):
    cli.text(f"activity start {cli.job}")
    cli.text(f"activity terminate -a {cli.name}")
    latest = cli.json(f"activity start {cli.job}")
    ours = f"TaskQueue = '{cli.name}'"

    assert len(cli.listed(f"{ours} AND ExecutionStatus = 'Terminated'", 1)) == 1
    [running] = cli.listed(f"{ours} AND ExecutionStatus = 'Running'", 1)
    assert running["runId"] == latest["runId"]
    assert cli.json(f'activity count -q "{ours}"')["count"] == "2"
    groups = cli.text(f'activity count -q "{ours} GROUP BY ExecutionStatus"')
    assert "Running" in groups
    assert "Terminated" in groups


def test_namespace_is_created_updated_and_listed(cli):
    cli.text(f"operator namespace create -n {cli.name} --description first --retention 48h")
    created = cli.json(f"operator namespace describe -n {cli.name}")
    assert created["namespaceInfo"]["description"] == "first"
    assert created["config"]["workflowExecutionRetentionTtl"] == "172800s"

    cli.text(f"operator namespace update -n {cli.name} --description second --retention 72h")

    listed = {each["namespaceInfo"]["name"]: each for each in cli.json("operator namespace list")}
    assert "default" in listed
    assert listed[cli.name]["namespaceInfo"]["description"] == "second"
    assert listed[cli.name]["config"]["workflowExecutionRetentionTtl"] == "259200s"


def test_namespace_cannot_be_created_twice(cli):
    assert "already exists" in cli.text("operator namespace create -n default", succeeds=False)


def test_search_attribute_is_created_listed_and_searched(cli):
    cli.text("operator search-attribute create --name Customer --type Keyword")
    attributes = cli.json("operator search-attribute list")["customAttributes"]
    assert attributes["Customer"] == "INDEXED_VALUE_TYPE_KEYWORD"

    cli.text(f"""activity start {cli.job} --search-attribute 'Customer="{cli.name}"'""")

    [found] = cli.listed(f"Customer = '{cli.name}'", 1)
    assert found["activityId"] == cli.name


def test_task_queue_shows_its_backlog_and_pollers(cli, running):
    cli.text(f"activity start {cli.job} -a {cli.name}-waiting")

    deadline = time.monotonic() + 20
    while time.monotonic() < deadline:
        queue = cli.json(f"task-queue describe -t {cli.name} --task-queue-type activity")
        # Temporal calls the count approximate, and lets it lag.
        if (backlog := queue["stats"][0]["approximateBacklogCount"]) == 1:
            break
    assert backlog == 1
    assert [poller["identity"] for poller in queue["pollers"]] == ["the-worker"]


def test_queue_rate_limit_is_set_and_removed(cli):
    queue = f"-t {cli.name} --task-queue-type activity"

    cli.text(f"task-queue config set {queue} --queue-rps-limit 5 --queue-rps-limit-reason fragile")
    limit = cli.json(f"task-queue config get {queue}")["queueRateLimit"]
    assert limit["rateLimit"]["requestsPerSecond"] == 5
    assert limit["metadata"]["reason"] == "fragile"

    cli.text(f"task-queue config set {queue} --queue-rps-limit default")
    assert "requestsPerSecond" not in cli.text(f"task-queue config get {queue} -o json")
