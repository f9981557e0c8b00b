"""The build of a worker that has no label: a digest of its code, without comments or layout."""

import ast
import functools
import hashlib
import importlib.util
import inspect
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from perdure.sdk.definitions.origins import Origin
from perdure.sdk.event_loop.sites import LIBRARIES
from perdure.sdk.worker.catalogue import Catalogue

_MOST_BYTES = 2 * 1024 * 1024  # of imported source, so that a large application starts quickly


def of(catalogue: Catalogue) -> str:
    """It covers the functions' modules, and those of the application that they import."""
    parts: set[str] = set()
    files: dict[str, Path] = {}
    loaded: set[str] = set()
    for function in (
        one for queues in catalogue for known in queues.values() for one in known.values()
    ):
        assert function.function is not None
        origin = Origin(code := inspect.unwrap(function.function))
        if origin.file and origin.file.endswith(".py") and Path(origin.file).is_file():
            files[origin.module] = Path(origin.file)
            loaded.add(getattr(code, "__module__", ""))
        else:
            parts.add(origin.text)
        # One module can hold two versions of a workflow, under one name.
        if function.kind == "workflow" and function.name != getattr(code, "__name__", ""):
            parts.add(f"{function.name}={getattr(code, '__qualname__', '')}")
    # A module may have imported another by a computed name.
    for name in loaded & sys.modules.keys():
        for value in list(vars(sys.modules[name]).values()):
            is_other = type(value) is ModuleType and not value.__name__.startswith(f"{name}.")
            if is_other and (file := _file_of(value.__name__, set())):
                files.setdefault(value.__name__, file)
    parts.update(_digests(files))
    return hashlib.sha256(ascii(sorted(parts)).encode()).hexdigest()[:12]


def _digests(roots: dict[str, Path]) -> Iterator[str]:
    own = {name.partition(".")[0] for name in roots}
    seen, waiting, room = set(roots.values()), deque(sorted(roots.items())), _MOST_BYTES
    while waiting:
        name, file = waiting.popleft()
        stat = file.stat()
        digest, imports = _read(file, stat.st_mtime_ns, stat.st_size)
        yield digest
        package = name if file.stem == "__init__" else name.rpartition(".")[0]
        for imported in imports:
            with suppress(ImportError):  # a relative import in a script
                imported = importlib.util.resolve_name(imported, package)
                if room > 0 and (found := _file_of(imported, own)) and found not in seen:
                    seen.add(found)
                    waiting.append((imported, found))
                    room -= found.stat().st_size


def _file_of(module: str, own: set[str]) -> Path | None:
    """Nothing is imported, so the answer does not depend on what has run."""
    root, *rest = module.split(".")
    if root in sys.stdlib_module_names or root in ("perdure", "__main__"):
        return None
    with suppress(ValueError):  # a module that was made at run time
        if (spec := importlib.util.find_spec(root)) is None:
            return None
        folders = [Path(one, *rest) for one in spec.submodule_search_locations or ()]
        files = [file for one in folders for file in (one / "__init__.py", Path(f"{one}.py"))]
        for file in files if folders or rest else [Path(spec.origin or "")]:
            is_own = root in own or not str(file).startswith(LIBRARIES)
            if is_own and file.suffix == ".py" and file.is_file():
                return file
    return None


@functools.lru_cache(maxsize=4096)
def _read(file: Path, *_version: int) -> tuple[str, list[str]]:
    """Its digest, and what it may import."""
    try:
        tree = ast.parse(source := file.read_bytes())
    except SyntaxError:  # it is for another Python, and is never imported here
        return hashlib.sha256(source).hexdigest(), []
    imports = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = "." * node.level + (node.module or "")
            imports += [base, *(f"{base}{'.' * bool(node.module)}{one.name}" for one in node.names)]
        elif isinstance(body := getattr(node, "body", None), list):
            body[:] = [one for one in body if not _is_docstring(one)]
    return hashlib.sha256(ast.dump(tree).encode(errors="replace")).hexdigest(), imports


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
