"""Temporal's Worker Deployments, workers' heartbeats, and the rates of a queue."""

import pytest
from temporalio.api.enums.v1 import WorkerDeploymentVersionStatus
from temporalio.api.workflowservice import v1 as api

from perdure.core.errors import NotFound, WrongState
from tests.engine.workflows import Flow, activity, child, command, finish
from tests.harness import NAMESPACE, payloads


def call(engine, method, **fields):
    return engine.call(getattr(api, f"{method}Request")(namespace=NAMESPACE, **fields))


class Version:
    """A worker of the deployment "shop", which has polled its queues."""

    def __init__(self, engine, id, behavior="PINNED"):
        self.engine, self.behavior = engine, f"VERSIONING_BEHAVIOR_{behavior}"
        self.named = {"deployment_name": "shop", "build_id": id}
        self._options = self.named | {"worker_versioning_mode": "WORKER_VERSIONING_MODE_VERSIONED"}
        assert not (self.poll() or self.poll("kid") or self.poll("jobs", "Activity"))

    def poll(self, queue="order", kind="Workflow"):
        request = getattr(api, f"Poll{kind}TaskQueueRequest")(
            namespace=NAMESPACE, task_queue={"name": queue}, deployment_options=self._options
        )
        pending = self.engine.send(request)
        return pending.reply if pending.done else pending.abandon()

    def step(self, *commands):
        about = {"deployment_options": self._options, "versioning_behavior": self.behavior}
        task = self.poll()
        Flow(self.engine).complete(task, *commands, **about)
        return task

    def make_current(self, **fields):
        return call(self.engine, "SetWorkerDeploymentCurrentVersion", **self.named, **fields)

    def describe(self):
        reply = call(self.engine, "DescribeWorkerDeploymentVersion", deployment_version=self.named)
        return reply.worker_deployment_version_info

    @property
    def status(self):
        return WorkerDeploymentVersionStatus.Name(self.describe().status).rpartition("_")[2]

    def delete(self):
        call(self.engine, "DeleteWorkerDeploymentVersion", deployment_version=self.named)

    def pin(self):
        return {"pinned": {"behavior": "PINNED_OVERRIDE_BEHAVIOR_PINNED", "version": self.named}}


@pytest.fixture
def versions(engine):
    old, new = Version(engine, "1"), Version(engine, "2")
    old.make_current()
    return old, new


def test_a_version_gets_no_work_until_it_is_current(engine):
    version = Version(engine, "1")
    Flow(engine).start()
    assert not version.poll() and version.status == "INACTIVE"
    version.make_current()
    assert not Flow(engine).poll()
    assert version.poll()


def test_a_pinned_run_keeps_its_steps_children_and_next_run_on_its_version(engine, versions, clock):
    (old, new), flow = versions, Flow(engine)
    flow.start()
    old.step(activity(), child("kid"))
    new.make_current()
    assert not (new.poll() or new.poll("kid") or new.poll("jobs", "Activity"))
    assert old.poll("kid") and old.poll("jobs", "Activity")
    task = old.step(command("continue_as_new_workflow_execution"))
    assert task.history.events[
        -1
    ].workflow_task_started_event_attributes.target_worker_deployment_version_changed
    clock.advance(1)
    assert not new.poll() and old.status == "DRAINING"
    assert (
        flow.describe().workflow_execution_info.versioning_info.deployment_version.build_id == "1"
    )
    old.step(finish())
    assert old.status == "DRAINED"


def test_a_run_that_upgrades_follows_the_current_version(engine):
    old, new = (Version(engine, id, "AUTO_UPGRADE") for id in "12")
    old.make_current()
    (flow := Flow(engine)).start()
    old.step(activity())
    new.make_current()
    flow.signal()
    assert not (old.poll() or old.poll("jobs", "Activity")) and old.status == "DRAINED"
    assert new.poll("jobs", "Activity") and new.poll()


def test_an_override_moves_a_pinned_run_and_can_be_removed(engine, versions):
    (old, new), flow = versions, Flow(engine)

    def override(**options):
        mask = {"paths": ["versioning_override"]}
        about = {"workflow_execution": flow.execution, "workflow_execution_options": options}
        call(engine, "UpdateWorkflowExecutionOptions", update_mask=mask, **about)
        flow.signal()

    flow.start(versioning_override=new.pin())
    assert not old.poll()
    new.step()
    override(versioning_override=old.pin())
    assert not new.poll()
    old.step()
    override()
    assert flow.last("options_updated").unset_versioning_override and old.poll()
    unknown = new.pin()
    unknown["pinned"]["version"] = new.named | {"build_id": "3"}
    with pytest.raises(WrongState, match="not present in task queue"):
        override(versioning_override=unknown)


def test_a_ramp_takes_its_share_of_new_runs(engine, versions):
    old, new = versions
    call(engine, "SetWorkerDeploymentRampingVersion", percentage=30, **new.named)
    for number in range(60):
        named = {"workflow_type": {"name": "order"}, "task_queue": {"name": "order"}}
        call(engine, "StartWorkflowExecution", workflow_id=f"n{number}", **named)
    taken = [len(list(iter(version.poll, None))) for version in (new, old)]
    assert sum(taken) == 60 and 10 <= taken[0] <= 26
    queue = call(engine, "DescribeTaskQueue", task_queue={"name": "order"}).versioning_info
    assert (queue.current_deployment_version.build_id, queue.ramping_version_percentage) == (
        "1",
        30,
    )


def test_a_stale_token_or_another_manager_changes_nothing(engine, versions):
    _, new = versions
    token = call(engine, "DescribeWorkerDeployment", deployment_name="shop").conflict_token
    call(engine, "SetWorkerDeploymentManager", deployment_name="shop", manager_identity="ops")
    with pytest.raises(WrongState, match="conflict token"):
        new.make_current(conflict_token=token, identity="ops")
    with pytest.raises(WrongState, match="ManagerIdentity"):
        new.make_current()
    assert new.make_current(identity="ops").previous_deployment_version.build_id == "1"


def test_only_what_is_unused_can_be_deleted(engine, versions, clock):
    old, new = versions
    entries = {"commit": payloads("4f2a").payloads[0]}
    about = {"deployment_version": old.named, "upsert_entries": entries}
    call(engine, "UpdateWorkerDeploymentVersionMetadata", **about)
    assert dict(old.describe().metadata.entries) == entries
    for version, why in ((old, "current"), (new, "pollers")):
        with pytest.raises(WrongState, match=why):
            version.delete()
    with pytest.raises(WrongState, match="has versions"):
        call(engine, "DeleteWorkerDeployment", deployment_name="shop")
    call(engine, "SetWorkerDeploymentCurrentVersion", deployment_name="shop")
    clock.advance(301)
    old.delete(), new.delete()
    call(engine, "DeleteWorkerDeployment", deployment_name="shop")
    assert not call(engine, "ListWorkerDeployments").worker_deployments


def test_workers_are_listed_until_they_fall_silent(engine, clock):
    said = [{"worker_instance_key": key, "task_queue": f"{key}-queue"} for key in "abc"]
    call(engine, "RecordWorkerHeartbeat", worker_heartbeat=said)
    first = call(engine, "ListWorkers", page_size=2)
    rest = call(engine, "ListWorkers", next_page_token=first.next_page_token)
    assert [one.worker_instance_key for one in (*first.workers, *rest.workers)] == list("abc")
    assert call(engine, "CountWorkers", query="TaskQueue = 'b-queue'").count == 1
    described = call(engine, "DescribeWorker", worker_instance_key="a")
    assert described.worker_info.worker_heartbeat.task_queue == "a-queue"
    clock.advance(301)
    with pytest.raises(NotFound):
        call(engine, "DescribeWorker", worker_instance_key="a")


def test_a_queue_tells_its_rates(engine, clock):
    for number in range(20):
        engine.start(f"job{number}")
    for _ in range(10):
        engine.poll()
    clock.advance(10)
    engine.start("later", queue="elsewhere")
    about = {"task_queue": {"name": "jobs"}, "task_queue_type": 2, "report_stats": True}
    stats = call(engine, "DescribeTaskQueue", **about).stats
    assert (stats.tasks_add_rate, stats.tasks_dispatch_rate) == (2, 1)


def test_a_pause_holds_a_task_and_the_steps_that_a_started_one_begins(engine, clock):
    (flow := Flow(engine)).start()
    task = flow.poll()
    for _ in range(2):
        call(engine, "PauseWorkflowExecution", workflow_id=flow.id, request_id="once")
    flow.complete(task, activity(schedule_to_start_timeout={"seconds": 5}))
    flow.signal()
    clock.advance(60)
    assert flow.status == "PAUSED" and not flow.poll()
    assert not engine.drain("jobs")
    call(engine, "UnpauseWorkflowExecution", workflow_id=flow.id)
    assert engine.drain("jobs") == ["a"]
    flow.step(finish())
    assert [name for name in flow.outline() if "pause" in name] == ["paused", "unpaused"]
