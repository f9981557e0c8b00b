"""Takes a run's dependencies to a step, and brings back what a tool changed in them.

Shared values, such as clients and keys, travel by name, because every worker has its own.
"""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

import perdure
from perdure.contrib.agents import credentials

_WHOLE = ""  # in place of a field's name
_ABSENT = object()


def pack(deps: Any, shared: Mapping[str, Any]) -> dict[str, Any]:
    if name := _name_of(deps, shared):
        return {"value": None, "shared": {_WHOLE: name}}
    names = {}
    for field, value in _fields(deps).items():
        if name := _name_of(value, shared):
            names[field] = name
        elif value and credentials.API_KEY.search(str(field)):
            raise perdure.InvalidArgument(
                f"{field!r} of the agent's dependencies would be stored in history. Keep it on the "
                f"workers with durable(agent, shared={{{field!r}: ...}}), or look it up in a tool."
            )
    if names:
        deps = copy.copy(deps)
        for field in names:
            _set(deps, field, None)
    return {"value": deps, "shared": names}


def unpack(packed: Mapping[str, Any], shared: Mapping[str, Any]) -> Any:
    """A copy, so that `changes` can tell what was done to it."""
    deps = copy.deepcopy(packed["value"])
    for field, name in packed["shared"].items():
        if name not in shared:
            raise LookupError(f"this worker's agent has no {name!r} in shared=")
        if field == _WHOLE:
            return shared[name]
        _set(deps, field, shared[name])
    return deps


def changes(packed: Mapping[str, Any], deps: Any) -> list[Any]:
    """The dependencies as they were sent and as they are now, or nothing if those are equal."""
    if _WHOLE in packed["shared"]:
        return []
    now = copy.copy(deps)
    for field in packed["shared"]:
        _set(now, field, None)
    return [] if _is_same(now, packed["value"]) else [packed["value"], now]


def apply(deps: Any, before: Any, after: Any, where: str) -> Any:
    """Makes the same change in place. Tools that ran alongside may have made others meanwhile."""
    if _is_same(before, after):
        return deps
    if type(deps) is type(before) is type(after):
        if isinstance(deps, dict) or _is_record(deps):
            return _apply_to_fields(deps, _fields(before), _fields(after), where)
        if isinstance(deps, set):
            deps.difference_update(before - after)
            deps.update(after - before)
            return deps
        if isinstance(deps, list) and _is_same(after[: len(before)], before):
            deps.extend(after[len(before) :])
            return deps
        if isinstance(deps, list) and _is_same(deps, before):
            deps[:] = after
            return deps
    if not _is_same(deps, before):
        raise perdure.Fail(
            f"tools that ran at the same time both changed {where}, and one change would be lost. "
            "Have the agent call them one at a time, or have each add to a list.",
            type="ConflictingChanges",
        )
    return after


def _apply_to_fields(deps: Any, before: dict[Any, Any], after: dict[Any, Any], where: str) -> Any:
    now = _fields(deps)
    for field in {**before, **after}:
        old, new, own = (each.get(field, _ABSENT) for each in (before, after, now))
        value = apply(own, old, new, f"{where}.{field}")
        if value is _ABSENT:
            deps.pop(field, None)
        elif value is not own:
            _set(deps, field, value)
    return deps


def _is_same(one: Any, other: Any) -> bool:
    if type(one) is type(other) and (isinstance(one, dict) or _is_record(one)):
        mine, theirs = _fields(one), _fields(other)
        return mine.keys() == theirs.keys() and all(_is_same(mine[k], theirs[k]) for k in mine)
    if type(one) is type(other) and isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(_is_same, one, other))
    return bool(one == other or (one != one and other != other))  # NaN is unequal to itself


def _name_of(value: Any, shared: Mapping[str, Any]) -> str | None:
    is_text = isinstance(value, str)
    found = (name for name, own in shared.items() if own is value or (is_text and own == value))
    return next(found, None)


def _is_record(value: Any) -> bool:
    return isinstance(value, BaseModel) or dataclasses.is_dataclass(type(value))


def _fields(value: Any) -> dict[Any, Any]:
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return dict(value) if isinstance(value, dict | BaseModel) else {}


def _set(deps: Any, field: Any, value: Any) -> None:
    if isinstance(deps, dict):
        deps[field] = value
    else:
        object.__setattr__(deps, field, value)  # it may be frozen, or validate again
