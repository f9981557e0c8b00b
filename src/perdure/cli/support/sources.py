"""A worker's functions, as a command names them: `app.jobs`, `jobs.py` or `app.jobs:setup`."""

import importlib
import inspect
import os
import sys
from collections.abc import AsyncIterator, Iterable
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
)
from pathlib import Path
from types import ModuleType
from typing import Any

from perdure.core.errors import InvalidArgument
from perdure.sdk.worker import django_hooks


@asynccontextmanager
async def opened(sources: Iterable[Any]) -> AsyncIterator[list[object]]:
    """Each is a module, or a function whose context manager yields what a Worker takes."""
    functions: list[object] = []
    async with AsyncExitStack() as stack:
        for source in sources:
            functions += [source] if inspect.ismodule(source) else await _enter(stack, source)
        yield functions


async def _enter(stack: AsyncExitStack, setup: Any) -> list[object]:
    advice = "a function with @asynccontextmanager or @contextmanager that takes no arguments"
    name = getattr(setup, "__name__", None) or f"{setup!r:.100}"
    if not inspect.isfunction(setup) or inspect.iscoroutinefunction(setup):
        raise InvalidArgument(f"{name} must be {advice}")
    try:
        inspect.signature(setup).bind()
    except TypeError:
        raise InvalidArgument(f"{name} must be {advice}") from None
    match setup():
        case AbstractAsyncContextManager() as manager:
            given = await stack.enter_async_context(manager)
        case AbstractContextManager() as manager:
            given = stack.enter_context(manager)
        case _:
            raise InvalidArgument(f"{name} must be {advice}")
    if not isinstance(given, list | tuple):
        raise InvalidArgument(
            f"{name} must yield a list of functions, modules or objects, not {given!r:.100}"
        )
    return list(given)


def load_source(name: str) -> object:
    """A module or, after a colon, one of its attributes."""
    home, _, attribute = name.rpartition(":")
    if not (home and attribute.isidentifier()):
        return load_module(name)
    module = load_module(home)
    if not hasattr(module, attribute):
        raise InvalidArgument(f"{home} has no {attribute!r}")
    return getattr(module, attribute)


def load_module(name: str) -> ModuleType:
    """By its dotted name, or by the path of its file."""
    folder, path = Path.cwd(), None
    if name.endswith(".py") or os.sep in name:
        path = Path(name).absolute()
        if not path.exists():
            raise InvalidArgument(f"there is no file {name}")
        folder, name = path.parent, path.stem
        while (folder / "__init__.py").exists():
            folder, name = folder.parent, f"{folder.name}.{name}"
    if not name or name.startswith("."):
        raise InvalidArgument(f"{name!r} is not a module; write it as app.jobs or app/jobs.py")
    sys.path[:0] = [str(folder), str(Path.cwd())]
    django_hooks.set_up()
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # one of the module's own imports
        raise InvalidArgument(f"there is no module {name!r} in {folder}, or installed") from None
    origin = getattr(module, "__file__", None)
    if path and path.is_file() and not (origin and path.samefile(origin)):
        raise InvalidArgument(
            f"cannot import {path}: the name {name!r} is taken by {origin or 'Python'}. "
            "Rename the file, or put it in a package."
        )
    return module
