"""Batch operations and schedules, through Temporal's own `temporal` command."""

import re
import time


def finished_job(cli, started):
    [job_id] = re.findall(r"Started batch for job ID: (\S+)", started)
    deadline = time.monotonic() + 20
    while "COMPLETED" not in (job := cli.json(f"batch describe --job-id {job_id}"))["state"]:
        assert time.monotonic() < deadline
    return job


def test_workflows_are_cancelled_reset_and_terminated_by_query(cli):
    for n in range(3):
        cli.text(f"workflow start -w {cli.name}-{n} -t {cli.name} --type order")
    chosen = f"""--query "TaskQueue = '{cli.name}'" --reason cleanup --yes"""

    for action in ("cancel", "signal --name go", "reset --type LastWorkflowTask", "terminate"):
        job = finished_job(cli, cli.text(f"workflow {action} {chosen}"))
        assert (job["completeOperationCount"], job["reason"]) == ("3", "cleanup")

    assert job["jobId"] in cli.text("batch list")
    assert "TERMINATED" in cli.text(f"workflow describe -w {cli.name}-0 -o json")


def test_a_slow_batch_is_stopped(cli):
    for n in range(2):
        cli.text(f"workflow start -w {cli.name}-{n} -t {cli.name} --type order")
    started = cli.text(f"""workflow terminate --query "TaskQueue = '{cli.name}'" --rps 0.01 -y""")
    job_id = started.split()[-1]

    cli.text(f"batch terminate --job-id {job_id} --reason mistake")

    assert "FAILED" in cli.json(f"batch describe --job-id {job_id}")["state"]


def test_a_schedule_from_start_to_end(cli):
    which, action = f"-s {cli.name}", f"-w {cli.name} -t {cli.name} --type report"
    cli.text(f"schedule create {which} {action} --cron '0 9 1 1 *' --time-zone Asia/Tokyo")
    cli.text(f"schedule update {which} {action} --interval 1h --paused")
    cli.text(f"schedule trigger {which}")
    span = "--start-time 2024-01-01T00:00:00Z --end-time 2024-01-01T02:00:00Z"
    cli.text(f"schedule backfill {which} {span} --overlap-policy AllowAll")
    cli.text(f"schedule toggle {which} --pause --reason later")

    described = cli.json(f"schedule describe {which}")
    assert described["info"]["actionCount"] == "4"
    assert described["schedule"]["state"] == {"paused": True, "notes": "later"}
    assert f"{cli.name}-2024-01-01T02:00:00Z" in cli.text("workflow list")
    assert cli.name in cli.text("schedule list")
    cli.text(f"schedule delete {which}")
    assert cli.name not in cli.text("schedule list")
