"""Finds what a function refers to, directly or through other functions, without running it."""

import inspect
from collections import deque
from collections.abc import Iterator
from itertools import islice
from types import CodeType, FunctionType, MethodType

from perdure.sdk.event_loop import sites

_MOST_OBJECTS = 5000
_MOST_ITEMS = 100  # of one collection: enough for a table of handlers


def attributes(function: object) -> Iterator[tuple[object, str]]:
    """Each object that the code can name, with each attribute name used in the same function.

    It follows globals, closures, collections, classes and the functions that it finds there. It
    enters a library's function, but goes no further from it, so a large library costs little.
    """
    waiting: deque[tuple[object, frozenset[str], bool]] = deque([(function, frozenset(), True)])
    seen: set[tuple[int, frozenset[str]]] = set()
    while waiting and len(seen) < _MOST_OBJECTS:
        value, names, may_enter = waiting.popleft()
        kind = type(value)  # isinstance would wake a lazy object
        if (key := (id(value), frozenset() if kind is FunctionType else names)) in seen:
            continue
        seen.add(key)
        if kind is not FunctionType:
            yield from ((value, name) for name in names)
            waiting.extend((part, names, may_enter) for part in _parts(value, names))
        elif may_enter and isinstance(value, FunctionType):
            used = frozenset(_names_in(value.__code__))
            is_own = value is function or not value.__code__.co_filename.startswith(sites.LIBRARIES)
            waiting.extend((found, used, is_own) for found in _variables(value, used))


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _variables(function: FunctionType, names: frozenset[str]) -> Iterator[object]:
    yield from (function.__globals__[name] for name in names if name in function.__globals__)
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # not assigned yet
            continue


def _parts(value: object, names: frozenset[str]) -> list[object]:
    if type(value) in (MethodType, staticmethod, classmethod):
        return [value.__func__]  # type: ignore[attr-defined]
    if type(value) is property:
        return [value.fget]
    if type(value) is dict:
        return list(islice(value.values(), _MOST_ITEMS))
    if type(value) is list or type(value) is tuple:
        return list(value[:_MOST_ITEMS])
    found = (inspect.getattr_static(value, name, None) for name in (*names, "__init__"))
    return [part for part in found if part is not None]
