"""What operators see of builds, and choose among them."""

from collections import Counter
from typing import Any

from msgspec.structs import replace
from temporalio.api.failure.v1 import Failure

from perdure import query
from perdure.core.activity.state import Activity
from perdure.core.builds import registry
from perdure.core.builds.rollout import Rollout
from perdure.core.builds.state import Build
from perdure.core.errors import InvalidArgument, WrongState
from perdure.core.namespace import BuildState
from perdure.core.record import WORKFLOW_QUEUE
from perdure.core.schedule.state import DeclaredSchedule
from perdure.core.time import Instant
from perdure.core.workflow import moves, outside
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Status, Workflow
from perdure.engine import Batch, Operation, Read, Reader
from perdure.protocol import builds
from perdure.protocol.messages import Done
from perdure.service import lookup
from perdure.service.workers import presence

_MOST_HELD_RUNS = 100
_IS_STEP = query.Comparison(query.IN_WORKFLOW, "=", (True,))


def list_builds(request: builds.ListBuilds) -> Read:
    def run(reader: Reader, now: Instant) -> builds.Builds:
        namespace = lookup.read_namespace(reader, request.namespace)
        known = {build.key: build for build in reader.load_all(Build, namespace.key)}
        rollout, runs = (
            Rollout(namespace, lambda _, key: known.get(key)),
            reader.runs_by_build(namespace.key),
        )
        workers = Counter(one.build for one in presence.workers(reader, namespace.key, now))
        for name in filter(None, runs):  # its record may have been forgotten
            known.setdefault(key := Build.key_for(namespace.key, name), Build(key, 0))
        entries = []
        for build in sorted(known.values(), key=lambda build: -build.created_at):
            name, state = build.name, namespace.builds.get(build.name, BuildState(0))
            is_current = rollout.is_current(name)
            entries.append(
                builds.BuildInfo(
                    name,
                    build.created_at,
                    workers[name],
                    runs.get(name, 0),
                    sorted({queue for _, queue, _ in build.functions()}),
                    not build.deployment,
                    is_current,
                    is_current and bool(state.promoted_at),
                    state.percent,
                    state.is_retiring,
                    not is_current and _is_sole_worker(reader, rollout, build),
                )
            )
        return builds.Builds(entries)

    return Read(run)


def _is_sole_worker(reader: Reader, rollout: Rollout, build: Build) -> bool:
    """Such as for a function that newer code has removed or renamed."""
    own, states = build.functions(is_live=True), rollout.namespace.builds
    for name in states if own else ():
        if name != build.name and not states[name].is_retiring and (other := rollout.build(name)):
            own -= other.functions(is_live=True)
    for type, queue in sorted({function[:2] for function in own}):
        names = tuple(sorted(name for *place, name in own if place == [type, queue]))
        kind, field = (
            (Workflow, "WorkflowType") if type == WORKFLOW_QUEUE else (Activity, "ActivityType")
        )
        where = (
            _among(field, names),
            _among("TaskQueue", (queue,)),
            _among("ExecutionStatus", (Status.RUNNING.value, Status.PAUSED.value)),
        )
        for more in ((), (_IS_STEP,)) if kind is Activity else ((),):
            if reader.page(kind, build.key[1], query.All((*where, *more)), None, 1):
                return True
    return False


def _among(field: str, values: tuple[Any, ...]) -> query.Comparison:
    return query.Comparison(query.Field(field, "Keyword"), "in", values)


def list_held_runs(request: builds.ListHeldRuns) -> Read:
    name = registry.check_name(request.build)

    def run(reader: Reader, now: Instant) -> builds.HeldRuns:
        lookup.read_namespace(reader, request.namespace)
        rows = reader.runs_after(request.namespace, name, 0, _MOST_HELD_RUNS)
        found = (reader.load(Workflow, key) for build, key in rows if build == name)
        return builds.HeldRuns([_held(workflow) for workflow in found if workflow])

    return Read(run)


def _held(run: Workflow) -> builds.HeldRun:
    refused_by = run.refused[-1] if run.refused else ""
    why = Failure.FromString(run.mismatch) if run.mismatch else None
    return builds.HeldRun(run.id, run.run_id, run.type, bool(run.bound_to()), refused_by, why)


def promote_build(request: builds.PromoteBuild) -> Operation:
    name = request.name and registry.check_name(request.name)
    if not 0 <= request.percent <= 100:
        raise InvalidArgument(f"a percentage is from 0 to 100, and not {request.percent:g}")
    percent = round(request.percent, 2)

    def step(batch: Batch) -> Done:
        lookup.namespace(batch, request.namespace)
        if name:
            registry.promote(batch, request.namespace, name, percent)
        else:
            registry.prefer_newest(batch, request.namespace)
        for declared in batch.all(DeclaredSchedule, request.namespace):
            if len(declared.by_lease) > 1:  # another build's definition may now hold
                batch.put(replace(declared, check_at=batch.now))
        return Done()

    return Operation(step)


def retire_build(request: builds.RetireBuild) -> Operation:
    name = registry.check_name(request.name)

    def step(batch: Batch) -> builds.Retirement:
        lookup.namespace(batch, request.namespace)
        was_retiring = registry.rollout_of(batch, request.namespace).namespace.builds.get(name)
        is_retiring = registry.retire(batch, request.namespace, name)
        # Another engine may be giving it a run in this very moment, so the next call tells.
        is_new = is_retiring and was_retiring is not None and not was_retiring.is_retiring
        first = batch.read().runs_after(request.namespace, name, 0, 1)
        return builds.Retirement(not is_retiring, is_new or any(one == name for one, _ in first))

    return Operation(step)


def move_workflow(request: builds.MoveWorkflow) -> Operation:
    address = lookup.RunAddress(request.namespace, request.id, request.run_id)
    name = request.build and registry.check_name(request.build)

    def step(batch: Batch) -> Done:
        outside.check_open(workflow := address.find(batch))
        if workflow.is_foreign:
            raise WrongState(f"{workflow.id} is on Temporal's SDK; give it a versioning override")
        if name:
            build = registry.find(registry.rollout_of(batch, workflow.namespace), name)
            queue = workflow.namespace, workflow.queue, WORKFLOW_QUEUE
            if not build.knows(queue, workflow.route(), is_live=True) or build.deployment:
                raise WrongState(f"no worker of the build {name} knows {workflow.type}")
            registry.change(batch, build)  # so that its workers look for runs to try
        moves.override(run := Run(batch, workflow), name)
        outside.save(run)
        return Done()

    return Operation(step, address.target)
