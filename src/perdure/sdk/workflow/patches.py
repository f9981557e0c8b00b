"""Changing a workflow's code while runs of it are open."""

import zlib
from collections.abc import Sequence

from temporalio.api.history.v1 import HistoryEvent

from perdure.core import limits
from perdure.sdk.errors import MISMATCH, NonDeterministic
from perdure.sdk.event_loop.rules import FIRST_PATCH_FLAG
from perdure.sdk.workflow import markers
from perdure.sdk.workflow.run import Run, current_run


def patched(name: str) -> bool:
    """True, except in a run that passed this point before the patch was deployed."""
    run = current_run("perdure.patched()")
    if _is_first_use(run, name):
        if run.is_replaying:
            run.patches[name] = _flag(name) in run.recorded_patches
        else:
            run.patches[name] = True
            run.notes.append(markers.patch(name))
    return run.patches[name]


def retire_patch(name: str) -> None:
    """Stands where `patched(name)` stood, once only the new branch is left."""
    run = current_run("perdure.retire_patch()")
    if _is_first_use(run, name):
        run.patches[name] = True
        # With no trace at all, a worker that still has both branches would take the old one.
        # Unlike a marker, a flag is ignored by code that has neither call.
        if not run.is_replaying:
            run.new_flags.append(_flag(name))


def _is_first_use(run: Run, name: str) -> bool:
    if name in run.patches:
        return False
    run.check_writable()
    limits.check_name("the patch's name", name)
    return True


def _flag(name: str) -> int:
    return zlib.crc32(name.encode()) | FIRST_PATCH_FLAG


def expect(run: Run, flags: Sequence[int], taken: dict[str, HistoryEvent]) -> None:
    """Before a task is replayed. `taken` has its patches' markers."""
    run.recorded_patches = {*flags, *map(_flag, taken)}


def check_known(run: Run, taken: dict[str, HistoryEvent]) -> None:
    """After a task is replayed."""
    for name, event in taken.items():
        if not run.patches.get(name):
            error = NonDeterministic(
                f"{MISMATCH}: the run took the patch {name!r} (event {event.event_id}), and this "
                "code does not take it there. The run waits for code that does. If only the new "
                f"branch is left, put perdure.retire_patch({name!r}) where the condition stood."
            )
            error.event = event
            raise error
