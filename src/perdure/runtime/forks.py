"""Threads do not survive a fork, so whatever owns one must start afresh in the child."""

import os
import weakref
from typing import Protocol


class Forkable(Protocol):
    def forget_parent(self) -> None: ...


_watched: "weakref.WeakSet[Forkable]" = weakref.WeakSet()


def watch(owner: Forkable) -> None:
    _watched.add(owner)


def _in_child() -> None:
    for owner in list(_watched):
        owner.forget_parent()


os.register_at_fork(after_in_child=_in_child)
