"""Classes by name. Nothing is imported for a payload: a class is found only if it is loaded."""

import os
import sys
from collections.abc import Iterator
from typing import Any
from weakref import WeakValueDictionary

from perdure.sdk.converter.faults import UnknownType

# A class that is local to a function cannot be reached through its module.
_sent: WeakValueDictionary[str, type] = WeakValueDictionary()


def name_of(kind: type) -> str:
    is_script = kind.__module__ in ("__main__", "__mp_main__")
    return f"{_script() if is_script else kind.__module__}:{kind.__qualname__}"


def _script() -> str:
    """The name under which a worker would import the program's main module."""
    main = sys.modules.get("__main__")
    if spec := getattr(main, "__spec__", None):
        return str(spec.name)
    return os.path.basename(getattr(main, "__file__", None) or "__main__").removesuffix(".py")


def check(kind: type) -> None:
    """A payload chooses an object's attributes, so it must not choose code that acts on them."""
    if hasattr(kind, "__del__"):
        raise UnknownType(f"a {kind.__qualname__} cannot be sent, because it has a __del__ method")


def remember(kind: type) -> str:
    check(kind)
    _sent[name := name_of(kind)] = kind
    return name


def short(name: str) -> str:
    return name.partition(":")[2].rpartition("<locals>.")[2]


def is_named(kind: type, name: str) -> bool:
    """A script's classes lack the package that they have when it is imported."""
    own = name_of(kind)
    return own == name or own.endswith(f".{name}") or name.endswith(f".{own}")


def loaded(name: str) -> type | None:
    module, _, qualified = name.partition(":")
    for candidate in (module, "__main__") if module == _script() else (module,):
        found: Any = sys.modules.get(candidate)
        for step in qualified.split("."):
            found = _namespace(found).get(step)
        if isinstance(found, type):
            return found
    return _sent.get(name)


def _namespace(owner: Any) -> Any:
    """Not getattr(), with which some modules import on demand."""
    if issubclass(type(owner), type(sys)):
        return object.__getattribute__(owner, "__dict__")
    return vars(owner) if issubclass(type(owner), type) else {}


def subclasses(kind: type) -> Iterator[type]:
    """The newest first."""
    children: list[type] = type.__subclasses__(kind)
    for child in reversed(children):
        yield child
        yield from subclasses(child)
