"""Where a function is defined, which tells it from others of the same name.

A call carries its function's origin, and the engine gives it only to workers that accept that
origin (`core/routes.py`). The origin ends with a fingerprint of the code, by which a worker
recognises a function that has moved (`sdk/worker/moves.py`).
"""

import functools
import inspect
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from perdure.core import routes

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
        """Made at first use, when the rest of its module has been defined."""
        parts = _describe(inspect.unwrap(self.function), set())
        return f"{zlib.crc32(ascii(list(parts)).encode()):08x}"


def header(origin: str) -> dict[str, Any]:
    """The field of a request or a command that carries the origin, if there is one."""
    if not origin:
        return {}
    payload = {"metadata": {"encoding": b"binary/plain"}, "data": origin.encode()}
    return {"header": {"fields": {routes.HEADER: payload}}}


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
    """Its code, and the constants and plain functions of its own module that the code names."""
    if isinstance(function, FunctionType) and function not in seen:
        seen.add(function)
        yield from _describe_code(function.__code__, function.__globals__, seen)


def _describe_code(code: CodeType, module: dict[str, Any], seen: set[Any]) -> Iterator[object]:
    yield code.co_code, code.co_names, code.co_varnames
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _describe_code(constant, module, seen)
        else:
            yield sorted(map(ascii, constant)) if isinstance(constant, frozenset) else constant
    for value in map(module.get, code.co_names):
        if type(value) in (str, bytes, int, float, bool):
            yield value
        elif type(value) is FunctionType and value.__globals__ is module:
            yield from _describe(value, seen)
