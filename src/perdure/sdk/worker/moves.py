"""Tells whether a call to a function of another origin is really for one of this worker's.

A task names the module, so nothing is imported here: its file is only read.
"""

import ast
import importlib.util
import sys
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path

from perdure.sdk.definitions.origins import Origin


def is_same_function(own: Origin, name: str, origin: str) -> bool:
    source, _, fingerprint = origin.partition("#")
    module, _, owner = source.partition(":")
    file = _file_of(module)
    if own.file and owner == own.owner and _is_named(Path(own.file), module, file):
        return True
    tree = _parse(file)
    if _defines(tree, owner, name):
        return False
    package = module if file and file.stem == "__init__" else module.rpartition(".")[0]
    return fingerprint == own.fingerprint or _imports(tree, package, own.module, owner or name)


def _file_of(module: str) -> Path | None:
    if file := getattr(sys.modules.get(module), "__file__", None):
        return Path(file)
    folders, file = sys.path, None
    for part in module.split("."):
        if (spec := PathFinder.find_spec(part, folders)) is None:
            return None
        folders, file = list(spec.submodule_search_locations or ()), spec.origin
    return Path(file) if file else None


def _is_named(own: Path, module: str, found: Path | None) -> bool:
    """One file can be imported as `jobs` here, and as `app.jobs` elsewhere."""
    if found is not None:
        return found.resolve() == own.resolve()
    parts = tuple(module.split("."))
    return own.absolute().with_suffix("").parts[-len(parts) :] == parts


def _parse(file: Path | None) -> ast.Module:
    with suppress(OSError, SyntaxError, ValueError):
        if file is not None:
            return ast.parse(file.read_bytes())
    return ast.Module([], [])


def _defines(tree: ast.Module, owner: str, name: str) -> bool:
    kinds = ast.ClassDef if owner else ast.FunctionDef | ast.AsyncFunctionDef
    wanted = owner.rpartition(".")[2] or name
    return any(isinstance(node, kinds) and node.name == wanted for node in ast.walk(tree))


def _imports(tree: ast.Module, package: str, module: str, name: str) -> bool:
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and any(alias.name == name for alias in node.names):
            with suppress(ImportError):
                relative = "." * node.level + (node.module or "")
                if importlib.util.resolve_name(relative, package) == module:
                    return True
    return False
