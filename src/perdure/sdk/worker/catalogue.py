"""Finds the functions in what a worker is given."""

import inspect
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from perdure.core.errors import InvalidArgument
from perdure.sdk.functions import Activity

AnyActivity: TypeAlias = Activity[..., Any, Any]


def by_queue(sources: Iterable[object]) -> dict[str, dict[str, AnyActivity]]:
    if not isinstance(sources, Iterable) or isinstance(sources, str):
        raise TypeError("a Worker takes a list of functions, modules or objects: [f], not f")
    queues: dict[str, dict[str, AnyActivity]] = {}
    for source in sources:
        for found in _activities_in(source):
            _check(found)
            known = queues.setdefault(found.scheduling.queue, {}).setdefault(found.name, found)
            if known.function != found.function:
                raise InvalidArgument(
                    f"two activities are named {found.name!r}: {_origin(known)} and "
                    f"{_origin(found)}. Rename one with @activity(name=...)."
                )
    if not queues:
        raise InvalidArgument("a Worker needs at least one activity")
    return queues


def _activities_in(source: object) -> Iterator[AnyActivity]:
    if isinstance(source, Activity):
        yield source
        return
    # Looked up statically, so that no property runs.
    members = inspect.getmembers_static(source, lambda member: isinstance(member, Activity))
    if not members:
        name = getattr(source, "__name__", None) or repr(source)
        raise InvalidArgument(f"{name} is not, and does not hold, a @perdure.activity function")
    for name, _ in members:
        yield getattr(source, name)


def _check(found: AnyActivity) -> None:
    if found.needs_instance:
        raise InvalidArgument(f"{_origin(found)} is a method; give the Worker an instance")
    if found.given.get("executor") == "process" and "." in found.function.__qualname__:
        raise InvalidArgument(
            f"{_origin(found)} runs in a process, which imports it by name, so it must be "
            "a function at the top level of a module"
        )


def _origin(found: AnyActivity) -> str:
    return f"{found.function.__module__}.{found.function.__qualname__}"
