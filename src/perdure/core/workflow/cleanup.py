"""What remains to be done after a run's close, a little at a time."""

from msgspec.structs import replace

from perdure.core.records import Records
from perdure.core.workflow import closing, deferred, effects, operations, slices, steps
from perdure.core.workflow.run import Run
from perdure.core.workflow.slices import Sliced, Staging
from perdure.core.workflow.state import Child, Cleanup, Effect, Parent, Timer, Workflow

_ROWS_PER_STEP = 25


def step(records: Records, key: int) -> bool:
    """End a few of a wide run's steps. False once there is nothing left to do."""
    cleanup = records.get(Cleanup, Cleanup.key_for(0, key))
    if cleanup is None:
        return False
    workflow = records.get(Workflow, key)
    if workflow is None:
        records.remove(cleanup)
    elif activities := records.open_activities(key, 0, 4 * _ROWS_PER_STEP):
        steps.abandon(Run(records, workflow), activities)
    elif workflow.deferred:
        run = Run(records, workflow)
        run.now = workflow.closed_at  # so that what the next run sends does not pass these
        deferred.carry_out(run)
        run.save()
    elif pending := records.open_operations(key, _ROWS_PER_STEP):
        operations.abandon(Run(records, workflow), pending)
    elif timers := records.parts(Timer, key, "", 4 * _ROWS_PER_STEP):
        for timer in timers:
            records.remove(timer)
    elif children := records.parts(Child, key, cleanup.after_child, _ROWS_PER_STEP):
        records.put(replace(cleanup, after_child=children[-1].key[2]))
        source = Parent(key, workflow.id, workflow.run_id, 0)
        for child in children:
            if closing.ends_with_parent(child, cleanup.spared):
                effects.close_child(records, workflow.namespace, source, child)
    else:
        records.remove(cleanup)
    return True


def finish(staging: Staging, key: int) -> Sliced[None]:
    """Do now all that a run's close has yet to do to its steps and to other runs."""
    while staging.do(lambda records: step(records, key)):
        yield slices.EFFORT_OF_A_SLICE // 2
    while staging.do(lambda records: _apply_effect(records, key)):
        yield slices.EFFORT_OF_A_RUN


def _apply_effect(records: Records, key: int) -> bool:
    found = records.parts(Effect, 0, Effect.prefix_of(key), 1)
    if not found or found[0].source.key != key:
        return False
    effects.apply(records, found[0])
    return True
