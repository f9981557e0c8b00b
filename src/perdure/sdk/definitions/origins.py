"""Where a function is defined, which tells it from others of the same name.

A call carries its function's origin, and the engine gives it only to workers that accept that
origin (`core/routes.py`). The origin ends with a fingerprint of the code, by which a worker
recognises a function that has moved (`sdk/worker/moves.py`).
"""

import dis
import functools
import inspect
import logging
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from perdure.core import routes

_OPAQUE = object()  # something that the code uses, and that may differ between two programs
_MOST_ITEMS = 1000
_MAIN = ("__main__", "__mp_main__")
_SOURCE_BYTES = routes.ORIGIN_BYTES - len("#12345678")


class Origin:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        name = getattr(function, "__module__", None) or ""
        module = sys.modules.get(name)
        self.file: str | None = getattr(module, "__file__", None)
        if name in _MAIN:
            script = _name_by_file(self.file) if self.file else _MAIN[0]
            name = getattr(getattr(module, "__spec__", None), "name", script)
        self.module = name
        scope = getattr(function, "__qualname__", "").rpartition("<locals>.")[2]
        self.owner = scope.rpartition(".")[0]  # a method's class

    def source(self) -> str:
        text = re.sub(r"[|#\0]", "_", f"{self.module}:{self.owner}")
        return text.encode(errors="replace")[-_SOURCE_BYTES:].decode(errors="ignore") + "#"

    @functools.cached_property
    def text(self) -> str:
        return self.source() + self.fingerprint

    @functools.cached_property
    def fingerprint(self) -> str:
        """Equal for two functions only if they surely do the same.

        It is made at first use, when the rest of its module has been defined.
        """
        parts = list(_describe(inspect.unwrap(self.function), set()))
        if self.owner or _OPAQUE in parts:  # a method's instance is opaque too
            parts = [self.module]
        return f"{zlib.crc32(ascii(parts).encode()):08x}"


@functools.cache
def _name_by_file(file: str) -> str:
    """The name under which other programs import a script."""
    path = Path(file).absolute()
    parts = [] if path.stem == "__init__" else [path.stem]
    for folder in path.parents:
        if not (folder / "__init__.py").exists():
            break
        parts.insert(0, folder.name)
    return ".".join(parts)


def _describe(function: Any, seen: set[Any]) -> Iterator[object]:
    """Its code, and all that the code names."""
    if not isinstance(function, FunctionType) or function.__closure__:
        yield _OPAQUE
    elif function not in seen:
        seen.add(function)
        module = function.__globals__
        defaults = [function.__defaults__, function.__kwdefaults__]
        yield from _describe_value(defaults, module, seen)
        yield from _describe_code(function.__code__, module, seen)


def _describe_code(code: CodeType, module: dict[str, Any], seen: set[Any]) -> Iterator[object]:
    yield code.co_code, code.co_names, code.co_varnames
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _describe_code(constant, module, seen)
        else:
            yield sorted(map(ascii, constant)) if isinstance(constant, frozenset) else constant
    for step in dis.get_instructions(code):
        if step.opname == "IMPORT_NAME" and not _is_library(step.argval):
            yield _OPAQUE
        elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in module:
            yield from _describe_value(module[step.argval], module, seen)


def _describe_value(value: Any, module: dict[str, Any], seen: set[Any]) -> Iterator[object]:
    kind = type(value)  # isinstance would wake a lazy object, such as Django's settings
    if kind.__module__.startswith("perdure."):  # an activity, a workflow or a message
        function = getattr(value, "function", None)
        yield from _describe(inspect.unwrap(function), seen) if function else [repr(value)]
    elif kind in (str, bytes, int, float, bool, type(None)):
        yield value
    elif kind in (list, tuple, dict) and id(value) not in seen and len(value) <= _MOST_ITEMS:
        seen.add(id(value))
        yield kind.__name__, len(value)
        for part in [*value, *value.values()] if kind is dict else list(value):
            yield from _describe_value(part, module, seen)
    elif kind is FunctionType and value.__globals__ is module:
        yield from _describe(value, seen)
    elif kind is ModuleType:
        yield value.__name__ if _is_library(value.__name__) else _OPAQUE
    elif issubclass(kind, type | FunctionType | BuiltinFunctionType):
        home = value.__module__ or ""
        yield (home, value.__qualname__) if _is_library(home) else _OPAQUE
    elif not issubclass(kind, logging.Logger):
        yield _OPAQUE


def _is_library(module: str) -> bool:
    root = module.partition(".")[0]
    file = getattr(sys.modules.get(root), "__file__", None) or ""
    return root == "perdure" or root in sys.stdlib_module_names or "site-packages" in file
