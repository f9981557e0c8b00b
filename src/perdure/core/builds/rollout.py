"""Which builds may take a task."""

import zlib
from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

from perdure.core import routes
from perdure.core.builds.state import Build
from perdure.core.namespace import Namespace
from perdure.core.record import QueueKey, Record
from perdure.core.routes import BOUND, MOVABLE, OWN, Hold, tag_of
from perdure.core.time import MILLISECOND

# A task that has waited this long shows that the preferred build is full. Time says so, and not
# the open polls, since those may be on another engine.
OVERFLOW_AFTER = 500 * MILLISECOND


class Verdict(IntEnum):
    NEVER = 0
    LATE = 1  # once it has waited for OVERFLOW_AFTER
    NOW = 2


class Choice(NamedTuple):
    first: str | None  # None if any will do
    late: list[str]


def share_of(namespace: Namespace, id: str) -> float | None:
    """The smallest of the ramps that an execution is in. Its id decides, so that it stays in."""
    lot = zlib.crc32(id.encode()) % 10_000 / 100
    percents = (state.percent or state.unversioned_percent for state in namespace.builds.values())
    return min((percent for percent in percents if percent and lot < percent), default=None)


class Rollout:
    """A namespace's builds as they are now. `get` reads a record."""

    def __init__(self, namespace: Namespace, get: Callable[[type[Record], Any], Any]) -> None:
        self.namespace = namespace
        self._states = namespace.builds
        self._get = get

    def build(self, name: str) -> Build | None:
        found: Build | None = self._get(Build, Build.key_for(self.namespace.key, name))
        return found

    def verdict(self, build: str, is_native: bool, queue: QueueKey, route: str) -> Verdict:
        """For a worker that knows the task's function. `build` is empty if it names none."""
        hold = routes.hold_of(route)
        if route == routes.ANY_WORKER:
            return Verdict.NOW
        if hold.mode == BOUND:
            is_first = tag_of(build) == hold.tag
        elif not is_native:
            is_first = build == self.version_for(queue, hold)
        elif len(self._states) <= 1 or not build:
            return Verdict.NOW
        else:
            first, late = self.choice(queue, route)
            if not (is_first := first in (build, None)) and build in late:
                return Verdict.LATE
        return Verdict.NOW if is_first else Verdict.NEVER

    def version_for(self, queue: QueueKey, hold: Hold) -> str:
        """Of Temporal's deployments. With none, the task is for workers that name no version."""
        name = next(iter(self._chosen(self._knowing(queue, "", False), hold)), "")
        is_let_go = (
            name
            and hold.share is not None
            and 0 < hold.share <= self._states[name].unversioned_percent
        )
        return "" if is_let_go else name

    def choice(self, queue: QueueKey, route: str) -> Choice:
        """Among native builds, for a task that is bound to none."""
        hold, states = routes.hold_of(route), self._states
        known = self._knowing(queue, route, True)
        live = [name for name, build in known.items() if build.knows(queue, route, is_live=True)]
        own = [name for name in live if tag_of(name) == hold.tag]
        if own and hold.mode == OWN:
            return Choice(own[0], [])
        chosen = self._chosen(known, hold)
        able = [name for name in live if tag_of(name) not in hold.refused]
        willing = [name for name in able if not states[name].is_retiring]
        if hold.mode != MOVABLE:
            ranked = chosen[:1] or willing or able
            return Choice(next(iter(ranked), None), ranked[1:])
        staying = [name for name in own if name in able]
        if not chosen:
            ranked, spare = willing + staying + able, willing + staying
        else:
            # A build that no operator has chosen gets a run only as its last resort.
            trusted = [name for name in willing if name in own or states[name].promoted_at]
            trusted.sort(key=lambda name: name not in own)
            ranked = [name for name in chosen if name in able] + trusted + staying + willing + able
            spare = staying
        return Choice(next(iter(ranked + own), None), spare)

    def _knowing(self, queue: QueueKey, route: str, is_native: bool) -> dict[str, Build]:
        """Newest first."""
        states = self._states
        names = sorted(states, key=lambda name: states[name].since, reverse=True)
        builds = (self.build(name) for name in names if states[name].is_native == is_native)
        return {build.name: build for build in builds if build and build.knows(queue, route)}

    def _chosen(self, known: dict[str, Build], hold: Hold) -> list[str]:
        """By operators: any build whose ramp the task is in, and then the current one."""
        states, share = self._states, hold.share
        ramps = [
            name
            for name in known
            if (percent := states[name].percent) is not None
            and share is not None
            and share <= percent
        ]
        promoted = [name for name in known if states[name].promoted_at]
        return ramps + sorted(promoted, key=lambda name: states[name].promoted_at)[-1:]

    def is_current(self, name: str) -> bool:
        """Whether it is the first choice for its program's new work."""
        state, build = self._states.get(name), self.build(name)
        if state is None or build is None or not (state.is_native or state.promoted_at):
            return False
        return all(self.rank(other) <= self.rank(name) for other in self.rivals(build))

    def rank(self, name: str) -> tuple[int, bool, int]:
        state = self._states[name]
        return state.promoted_at, state.percent is None and not state.is_retiring, state.since

    def rivals(self, build: Build) -> list[str]:
        """The other builds of its program that have workers, or have been chosen."""
        others = (self.build(name) for name in self._states if name != build.name)
        return [other.name for other in others if other and other.replaces(build)]
