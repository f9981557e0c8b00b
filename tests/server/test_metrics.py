from prometheus_client.parser import text_string_to_metric_families

from perdure.protocol import messages
from perdure.server import metrics
from tests.server.support import DEFAULT, ok, open_stream, own, poll, start


async def scrape(http):
    """By name, then the labels' values in the order of their names."""
    families = text_string_to_metric_families((await http.get("/metrics")).text)
    return {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in families
        for sample in family.samples
    }


async def test_calls_are_counted_by_method_and_code(server, http):
    await start(http)
    await http.get(f"{DEFAULT}/activities/missing")
    async with open_stream(server) as stream:
        await stream.call(*[messages.ListExecutions(name) for name in ("default", "default", "")])

    found = await scrape(http)

    assert {key[1:]: n for key, n in found.items() if key[0] == "perdure_calls_total"} == {
        ("OK", "StartActivityExecution"): 1,
        ("NOT_FOUND", "DescribeActivityExecution"): 1,
        ("OK", "ListExecutions"): 2,
        ("INVALID_ARGUMENT", "ListExecutions"): 1,
    }


async def test_work_shows_as_backlog_waits_retries_and_outcomes(http):
    for id in "abcd":
        await start(http, id, retryPolicy={"initialInterval": "600s"})
    for id, action in (("a", "complete"), ("b", "fail")):
        await ok(poll(http))
        await ok(http.post(f"{DEFAULT}/activities/{id}/{action}"))
    for _ in range(2):
        await ok(http.post(f"{DEFAULT}/activities/c/terminate", json={"requestId": "once"}))

    found = await scrape(http)

    assert found["perdure_backlog_tasks", "activity", "default", "q"] == 1
    assert found["perdure_backlog_age_seconds", "activity", "default", "q"] > 0
    assert found["perdure_schedule_to_start_seconds_count", "activity", "default", "q"] == 2
    assert found["perdure_activity_retries_total", "default", "job"] == 1
    for status in ("Completed", "Terminated"):
        assert found["perdure_executions_closed_total", "activity", "default", status, "job"] == 1
    assert found["perdure_commit_seconds_count",] >= 9


async def test_workflows_are_counted_too(http):
    where = {"namespace": "default", "taskQueue": {"name": "q"}}
    await ok(http.post(f"{DEFAULT}/workflows/w", json=where | {"workflowType": {"name": "flow"}}))
    task = await ok(http.post("/api/v1/temporal/PollWorkflowTaskQueue", json=where))
    command = {
        "commandType": "COMMAND_TYPE_COMPLETE_WORKFLOW_EXECUTION",
        "completeWorkflowExecutionCommandAttributes": {"result": ["done"]},
    }
    reply = {"namespace": "default", "taskToken": task["taskToken"], "commands": [command]}
    await ok(http.post("/api/v1/temporal/RespondWorkflowTaskCompleted", json=reply))

    found = await scrape(http)

    assert found["perdure_schedule_to_start_seconds_count", "workflow", "default", "q"] == 1
    assert found["perdure_executions_closed_total", "workflow", "default", "Completed", "flow"] == 1
    assert (await ok(own(http, "AwaitWorkflow", id="w")))["value"] == ["done"]


async def test_label_sets_are_bounded_and_names_stay_text(http, monkeypatch):
    monkeypatch.setattr(metrics, "MOST_LABEL_SETS", 1)
    odd = 'a"} 1\nforged{b="\\'
    for id, name in enumerate([odd, "second", "third", odd]):
        await start(http, id, activityType={"name": name})
        await ok(http.post(f"{DEFAULT}/activities/{id}/terminate"))

    found = await scrape(http)

    closed = {key[-1]: n for key, n in found.items() if "closed" in key[0]}
    assert closed == {odd: 2, "(other)": 2}


async def test_health_follows_the_engine(server, http):
    assert await ok(http.get("/health")) == {"status": "SERVING"}

    server._transport.close()

    assert (await http.get("/health")).status_code == 503


async def test_the_databases_size_is_shown_with_its_parts(http):
    found = await scrape(http)
    parts = {key[1]: size for key, size in found.items() if key[0] == "perdure_database_part_bytes"}
    assert set(parts) == {"activities", "workflows", "streams", "queues", "other", "free"}
    assert sum(parts.values()) == found["perdure_database_bytes",] > 0
