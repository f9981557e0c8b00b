"""What the builds of a namespace mean for one run."""

import functools

from msgspec.structs import replace

from perdure.core import routes
from perdure.core.builds.rollout import Rollout, Verdict, share_of
from perdure.core.builds.state import Build
from perdure.core.namespace import Namespace
from perdure.core.record import ACTIVITY_QUEUE, WORKFLOW_QUEUE
from perdure.core.records import Records
from perdure.core.routes import BOUND, OWN, Hold, tag_of
from perdure.core.workflow.state import Workflow


def share(namespace: Namespace, state: Workflow) -> float | None:
    return 0 if state.wants_ramp else share_of(namespace, state.id)


def verdict(rollout: Rollout, state: Workflow, build: str, is_native: bool) -> Verdict:
    route = replace(state, share=share(rollout.namespace, state)).route()
    return rollout.verdict(build, is_native, (state.namespace, state.queue, WORKFLOW_QUEUE), route)


def in_play(records: Records, state: Workflow) -> Rollout | None:
    """None in the usual case, where there is only one build that could take the run."""
    namespace = records.get(Namespace, state.namespace)
    if namespace is None:
        return None
    if state.is_foreign or not state.previous_started_id:
        has_choice = bool(namespace.builds or state.build)
    else:
        has_choice = len(namespace.builds) > 1
    return Rollout(namespace, records.get) if has_choice or state.override else None


def is_leaving(rollout: Rollout | None, state: Workflow, now: int) -> bool:
    """Whether its next task is for another build, and not for the worker that has it."""
    if rollout is None or now < state.stays_until:
        return False
    return verdict(rollout, state, state.build, not state.is_foreign) is not Verdict.NOW


def hold_of_step(records: Records, state: Workflow, type: str, origin: str, queue: str) -> str:
    """Once other code is known not to fit the run, its steps wait for its own build."""
    bound = state.bound_to()
    if own := (bound if state.is_foreign else state.build if bound or state.refused else ""):
        build = records.get(Build, Build.key_for(state.namespace, own))
        key = state.namespace, queue, ACTIVITY_QUEUE
        if build is not None and build.knows(key, routes.route(type, origin)):
            return Hold(BOUND, tag_of(own)).text()
    if state.is_foreign or not state.build:
        return Hold(share=state.share).text()
    return _own(state.build, state.share)


@functools.lru_cache(maxsize=256)
def _own(build: str, share: float | None) -> str:
    return Hold(OWN, tag_of(build), share).text()


def has_newer_version(records: Records, state: Workflow) -> bool:
    """Temporal's SDKs tell a pinned run so, for it to continue as new."""
    if state.override or not (state.is_foreign and state.is_pinned):
        return False
    rollout = in_play(records, state)
    assert rollout is not None
    key, hold = (state.namespace, state.queue, WORKFLOW_QUEUE), Hold(share=state.share)
    return rollout.version_for(key, hold) not in ("", state.build)


def version_in_trial(records: Records, state: Workflow) -> str:
    """Of Temporal's deployments: another version than the run's, if that has its started task."""
    is_native = state.previous_started_id and not state.is_foreign
    if is_native or state.bound_to() or state.task is None or not state.task.started_at:
        return ""
    rollout, key = in_play(records, state), (state.namespace, state.queue, WORKFLOW_QUEUE)
    version = rollout.version_for(key, Hold(share=state.share)) if rollout else ""
    return "" if version == state.build else version
