"""Finds the functions in what a worker is given."""

import inspect
import logging
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

from perdure.core.errors import InvalidArgument
from perdure.sdk.definitions.functions import (
    Activity,
    Bundle,
    Function,
    Workflow,
    decorator_advice,
    wrapped_function,
)

log = logging.getLogger("perdure.worker")

AnyActivity: TypeAlias = Activity[..., Any, Any]
AnyWorkflow: TypeAlias = Workflow[..., Any]


class Catalogue(NamedTuple):
    """By queue, and then by name."""

    activities: dict[str, dict[str, AnyActivity]]
    workflows: dict[str, dict[str, AnyWorkflow]]


def read(sources: Iterable[object], may_be_empty: bool = False) -> Catalogue:
    if not isinstance(sources, Iterable) or isinstance(sources, str):
        raise TypeError("a Worker takes a list of functions, modules or objects: [f], not f")
    catalogue = Catalogue({}, {})
    for source in (sources := list(sources)):
        for found in _functions_in(source):
            queues: Any = catalogue.workflows
            if isinstance(found, Activity):
                _check(found)
                queues = catalogue.activities
            known = queues.setdefault(found.scheduling.queue, {}).setdefault(found.name, found)
            if known.function != found.function:
                plural = "activities" if found.kind == "activity" else "workflows"
                raise InvalidArgument(
                    f"two {plural} are named {found.name!r}: {_origin(known)} and "
                    f"{_origin(found)}. Rename one with @{found.kind}(name=...)."
                )
    if not any(catalogue) and not may_be_empty:
        raise InvalidArgument("a Worker needs at least one activity or workflow")
    _warn_of_methods(sources, catalogue)
    return catalogue


def find_workflow(
    queues: dict[str, dict[str, AnyWorkflow]], queue: str, name: str
) -> AnyWorkflow | None:
    """Preferably the one of that queue."""
    groups = (queues.get(queue, {}), *queues.values())
    return next((known[name] for known in groups if name in known), None)


def _is_runnable(member: object) -> bool:
    if isinstance(member, staticmethod):
        member = member.__func__
    is_function = isinstance(member, Activity | Workflow) and member.function is not None
    return is_function or isinstance(member, Bundle)


def _refuse_wrappers(source: object) -> None:
    """A wrapper that is kept under a name of its own takes no function's place."""
    named = [(None, source), *inspect.getmembers_static(source, callable)]
    for name, member in named:
        inner = member.__func__ if isinstance(member, staticmethod) else member
        wrapped = None if isinstance(inner, Function) else wrapped_function(inner)
        if wrapped and name in (None, getattr(wrapped, "__name__", None)):
            raise TypeError(decorator_advice(wrapped))


def _functions_in(source: Any) -> Iterator[AnyActivity | AnyWorkflow]:
    if isinstance(source, Bundle):
        for function in source.functions():
            yield from _functions_in(function)
        return
    if _is_runnable(source):
        yield source
        return
    _refuse_wrappers(source)
    # Looked up statically, so that no property runs.
    members = inspect.getmembers_static(source, _is_runnable)
    if not members:
        name = getattr(source, "__name__", None) or repr(source)
        advice = "".join(f". {_method_advice(kind)}" for kind in classes_with_activities(source))
        raise InvalidArgument(
            f"{name} is not, and does not hold, a @perdure.activity or @perdure.workflow function"
            + advice
        )
    for name, _ in members:
        yield from _functions_in(getattr(source, name))


def classes_with_activities(source: object) -> list[type]:
    """Those that a module defines."""
    defined = vars(source).values() if isinstance(source, ModuleType) else ()
    return [
        kind
        for kind in defined
        if issubclass(type(kind), type)
        and kind.__module__ == source.__name__  # type: ignore[attr-defined]
        and any(isinstance(member, Activity) for member in vars(kind).values())
    ]


def _method_advice(kind: type) -> str:
    return (
        f"The activities of {kind.__name__} are methods, and run only on an instance: give the "
        "Worker one, or name a function that makes one, as in `perdure worker MODULE:FUNCTION`"
    )


def _warn_of_methods(sources: list[object], catalogue: Catalogue) -> None:
    served = {
        one.function.__qualname__ for q in catalogue.activities.values() for one in q.values()
    }
    instances = [
        type(getattr(one.function, "__self__", None))
        for known in catalogue.activities.values()
        for one in known.values()
    ]
    for kind in (kind for source in sources for kind in classes_with_activities(source)):
        is_served = any(name.startswith(f"{kind.__qualname__}.") for name in served)
        if not (is_served or any(issubclass(each, kind) for each in instances)):
            log.warning("%s.", _method_advice(kind))


def _check(found: AnyActivity) -> None:
    if found.needs_instance:
        raise InvalidArgument(f"{_origin(found)} is a method; give the Worker an instance")
    if found.given.get("executor") == "process" and "." in found.function.__qualname__:
        raise InvalidArgument(
            f"{_origin(found)} runs in a process, which imports it by name, so it must be "
            "a function at the top level of a module"
        )


def _origin(found: Any) -> str:
    return f"{found.function.__module__}.{found.function.__qualname__}"
