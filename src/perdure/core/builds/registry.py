"""Workers come and go, and operators choose among their builds."""

from typing import Any

from msgspec.structs import replace

from perdure.core import limits
from perdure.core.builds.rollout import Rollout
from perdure.core.builds.state import Build, Program
from perdure.core.errors import InvalidArgument, NotFound, WrongState
from perdure.core.namespace import BuildState, Namespace
from perdure.core.records import Records

_MOST_REMEMBERED = 100  # of a namespace's native builds that have no workers
_MOST_PROGRAMS = 20  # of a build's that have none
NAME_BYTES = 255


def check_name(name: str, what: str = "a build's name") -> str:
    limits.check_size(what, len(limits.check_name(what, name).encode()), NAME_BYTES)
    return name


def rollout_of(records: Records, namespace: str) -> Rollout:
    return Rollout(records.get(Namespace, namespace) or Namespace(namespace, ""), records.get)


def find(rollout: Rollout, name: str) -> Build:
    if (build := rollout.build(name)) is None:
        raise NotFound(f"there is no build {name!r}; a build is known once a worker has run it")
    return build


def change(records: Records, build: Build, **changes: Any) -> None:
    """To the build's state, which is kept only as long as dispatch needs it."""
    namespace = records.get(Namespace, build.key[1])
    assert namespace is not None
    states = dict(namespace.builds)
    before = states.pop(build.name, None) or BuildState(build.created_at, not build.deployment)
    after = replace(before, **changes)
    if after.workers or after.promoted_at or after.percent is not None:
        states[build.name] = after
    records.put(replace(namespace, builds=states, rollouts=namespace.rollouts + 1))


def count_worker(records: Records, namespace: str, name: str, program: Program, step: int) -> None:
    """`step` is 1 for a native worker that has come, and -1 for one that has gone."""
    build = records.get(Build, Build.key_for(namespace, name)) or _new(records, namespace, name)
    if build.deployment:
        raise InvalidArgument(f"{name!r} names a version of a deployment on Temporal's SDKs")
    count = max(sum(n for one, n in build.programs if one == program) + step, 0)
    others = [entry for entry in build.programs if entry[0] != program]
    idle = [entry for entry in others if not entry[1]][-_MOST_PROGRAMS:]
    programs = (*idle, *(entry for entry in others if entry[1]), (program, count))
    records.put(build := replace(build, programs=programs))
    change(records, build, workers=sum(count for _, count in programs))


def _new(records: Records, namespace: str, name: str) -> Build:
    builds = sorted(records.all(Build, namespace), key=lambda build: build.created_at)
    active = rollout_of(records, namespace).namespace.builds
    idle = [build for build in builds if not build.deployment and build.name not in active]
    for build in idle[:-_MOST_REMEMBERED]:
        records.remove(build)
    after = builds[-1].created_at + 1 if builds else 0  # a test's clock may stand still
    return Build(Build.key_for(namespace, name), max(records.now, after))


def promote(records: Records, namespace: str, name: str, percent: float) -> None:
    """Make a native build current or, below 100, give it that share of its program's work."""
    rollout = rollout_of(records, namespace)
    build, states = find(rollout, name), rollout.namespace.builds
    if build.deployment:
        raise WrongState(f"{name} is on Temporal's SDK; use `temporal worker deployment`")
    if percent and not (name in states and states[name].workers):
        raise WrongState(f"the build {name} has no worker, so work would wait; start one first")
    rivals = sorted(rollout.rivals(build), key=rollout.rank)
    latest = max([records.now, *(state.promoted_at + 1 for state in states.values())])
    if percent < 100:
        if name in states and states[name].promoted_at and rollout.is_current(name):
            raise WrongState(f"the build {name} is current already; promote another one first")
        if not rivals:
            raise WrongState(f"no other build is there to take the work that {name} would not")
        if not states[rivals[-1]].promoted_at:  # or this one would be preferred as the newest
            change(records, find(rollout, rivals[-1]), promoted_at=latest, is_retiring=False)
    for rival in rivals if percent else ():
        # One that has gone is forgotten, so that the namespace's record stays small.
        stays = states[rival].workers or percent < 100
        forgotten = {} if stays else {"promoted_at": 0}
        change(records, find(rollout, rival), percent=None, **forgotten)
    if percent == 100:
        change(records, build, promoted_at=latest, percent=None, is_retiring=False)
    else:
        change(records, build, percent=percent or None, is_retiring=False)


def prefer_newest(records: Records, namespace: str) -> None:
    """Undo every promotion and ramp of a native build."""
    rollout = rollout_of(records, namespace)
    for name, state in rollout.namespace.builds.items():
        if state.is_native and (state.promoted_at or state.percent is not None):
            change(records, find(rollout, name), promoted_at=0, percent=None)


def retire(records: Records, namespace: str, name: str) -> bool:
    """Gives whether the build now gets no work that another could do. A current one goes on."""
    rollout = rollout_of(records, namespace)
    build, state = find(rollout, name), rollout.namespace.builds.get(name)
    if state is not None and (rollout.is_current(name) or state.percent is not None):
        return False
    if state is not None and not state.is_retiring:
        change(records, build, is_retiring=True)
    return True
