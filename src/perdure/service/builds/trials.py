"""A native worker tries whether its build replays a run: at the run's task, or while it rests."""

import functools
import zlib
from contextlib import suppress

from msgspec import DecodeError

from perdure.core import failures, ids
from perdure.core.builds import registry
from perdure.core.builds.rollout import Rollout, Verdict
from perdure.core.errors import NotFound
from perdure.core.lease import Lease
from perdure.core.record import WORKFLOW_QUEUE
from perdure.core.time import NEVER, Instant
from perdure.core.workflow import moves, outside, placement, tasks
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Workflow
from perdure.engine import Batch, Operation, Read, Reader
from perdure.protocol import builds
from perdure.protocol.messages import Done
from perdure.service import lookup
from perdure.service.workflows import advance

_PAGE_RUNS = 200


def decline(request: builds.Decline) -> Operation:
    run_id, pickup = ids.read_task_token(request.token, b"w")
    build, failure = registry.check_name(request.build), failures.condensed(request.failure)

    def step(batch: Batch) -> builds.Declined:
        workflow = _find(batch, request.namespace, run_id)
        tasks.started_task(workflow, pickup)
        is_handed_back = moves.decline(run := Run(batch, workflow), build, failure)
        outside.save(run)
        return builds.Declined(is_handed_back)

    return Operation(step, (Workflow, ids.key_of(run_id)), ends_work=True)


def _find(batch: Batch, namespace: str, run_id: str) -> Workflow:
    found = batch.get(Workflow, ids.key_of(run_id))
    if found is None or (found.namespace, found.run_id) != (namespace, run_id):
        raise NotFound(f"workflow not found for run ID: {run_id}")
    return found


def find_untried(request: builds.FindUntried) -> Read:
    def run(reader: Reader, now: Instant) -> builds.Untried:
        namespace = lookup.read_namespace(reader, request.namespace)
        rows = reader.runs_after(namespace.key, *request.after, _PAGE_RUNS)
        leases = [one for one in reader.load_all(Lease) if one.namespace == namespace.key]
        lease = next((one for one in leases if one.key == request.lease), None)
        if lease is None or not rows:
            return builds.Untried([], None, 0)
        rollout, name = Rollout(namespace, functools.cache(reader.load)), rows[0][0]
        if not _may_have_runs_for(rollout, name, lease):
            return builds.Untried([], (name, NEVER), 0)
        # The build's workers share the runs out, so that each is tried once.
        program = lease.build, lease.program().names
        peers = [one.key for one in leases if (one.build, one.program().names) == program]
        keys = [key for build, key in rows if build == name]
        reply = builds.Untried([], (name, keys[-1]), 0)
        for key in keys:
            if peers[zlib.crc32(b"%d" % key) % len(peers)] == lease.key:
                with suppress(DecodeError):
                    _consider(rollout, reader.load(Workflow, key), lease, reply)
        return reply

    return Read(run)


def _may_have_runs_for(rollout: Rollout, name: str, lease: Lease) -> bool:
    if name == lease.build:
        return False
    other, own = rollout.build(name), rollout.build(lease.build)
    if other is None or own is None:
        return True
    shared = other.functions() & own.functions()
    return any(type == WORKFLOW_QUEUE for type, _, _ in shared) or bool(lease.flow_queue)


def _consider(rollout: Rollout, run: Workflow | None, lease: Lease, reply: builds.Untried) -> None:
    if run is None or run.is_foreign or lease.build in run.refused or not run.previous_started_id:
        return
    served = lease.served((run.namespace, run.queue, WORKFLOW_QUEUE))
    if served is None or not served.takes(run.route()):
        return
    if placement.verdict(rollout, run, lease.build, True) is not Verdict.NOW:
        return
    if run.task is None or (run.pause and not run.task.started_at):
        reply.runs.append((run.queue, advance.blank_task(run, b"", run.next_event_id - 1)))
    else:
        reply.busy += 1


def report_trial(request: builds.ReportTrial) -> Operation:
    run_id, build = ids.check_run_id(request.run_id), registry.check_name(request.build)
    failure = request.failure and failures.condensed(request.failure)

    def step(batch: Batch) -> Done:
        workflow = _find(batch, request.namespace, run_id)
        run, task = Run(batch, workflow), workflow.task
        if workflow.closed_at or (task is not None and task.started_at):
            return Done()
        if failure is not None:
            moves.refused_by(run, build, failure)
        elif workflow.previous_started_id == request.task_id:
            moves.replayed_by(run, build)
        if run.state != workflow:
            outside.save(run)
        return Done()

    return Operation(step, (Workflow, ids.key_of(run_id)))
