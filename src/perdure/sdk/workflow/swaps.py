"""Swaps functions of the standard library for stand-ins, only while workflow code runs.

Other threads may call a stand-in meanwhile, so each one passes their calls through. Only modules'
names are swapped: a class whose attributes keep changing stays slow for the rest of the process.
"""

import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from perdure.sdk.event_loop import sites
from perdure.sdk.workflow import log_records


class _Swap(NamedTuple):
    namespace: dict[str, Any]
    name: str
    original: Any  # None for a method, which its object does not itself hold
    stand_in: Any


_swaps: list[_Swap] = []
_stand_ins: dict[int, Any] = {}  # by the id of the original
_for_libraries: dict[int, Any] = {}
_searched_modules: set[str] = set()
_lock = threading.Lock()
_threads_inside = 0


def add(
    owner: object, name: str, make_stand_in: Callable[[Any], Any], in_libraries: bool = False
) -> None:
    """With `in_libraries`, installed packages' own names for it are swapped too."""
    original = getattr(owner, name)
    stand_in = make_stand_in(original)
    if in_libraries:
        _for_libraries[id(original)] = stand_in
    else:  # like a function in C, it must not become a method if a class keeps it
        stand_in = staticmethod(stand_in)
    _swaps.append(_Swap(vars(owner), name, vars(owner).get(name), stand_in))
    if name in vars(owner):
        _stand_ins[id(original)] = stand_in


def find_aliases() -> None:
    """Cover names such as `from time import time` makes, in the modules imported so far."""
    with _lock:
        for module_name in sys.modules.copy().keys() - _searched_modules:
            _searched_modules.add(module_name)
            namespace = getattr(sys.modules.get(module_name), "__dict__", {})
            is_library = (namespace.get("__file__") or "<").startswith(sites.LIBRARIES)
            wanted = _for_libraries if is_library else _stand_ins
            if module_name.partition(".")[0] not in sys.stdlib_module_names or not is_library:
                _swaps.extend(
                    _Swap(namespace, name, value, wanted[id(value)])
                    for name, value in namespace.copy().items()
                    if id(value) in wanted
                )


def engage() -> None:
    global _threads_inside
    log_records.engage()
    with _lock:
        _threads_inside += 1
        for namespace, name, original, stand_in in _swaps:
            if namespace.get(name) is original:  # and not a test's mock
                namespace[name] = stand_in


def release() -> None:
    global _threads_inside
    log_records.release()
    with _lock:
        _threads_inside -= 1
        if _threads_inside:
            return
        for namespace, name, original, stand_in in _swaps:
            if namespace.get(name) is stand_in:
                if original is None:
                    del namespace[name]
                else:
                    namespace[name] = original
