"""Annotations: reading them on every supported Python, and what each one allows."""

import functools
import inspect
import sys
import types
import typing
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import msgspec

from perdure.sdk.converter import conversions, kinds

_WRAPPERS = ("Final", "Required", "NotRequired", "ReadOnly")


def parameters(function: Callable[..., Any]) -> inspect.Signature:
    """Leaves annotations unresolved, since they may name classes that are defined later."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def hints(owner: Any) -> dict[str, Any]:
    """Of a function or a class. A class may name itself, even if it is local to a function."""
    try:
        return typing.get_type_hints(owner, include_extras=True)
    except NameError:
        if not isinstance(owner, type):
            raise
        own = {kind.__name__: kind for kind in reversed(owner.__mro__)}
        return typing.get_type_hints(owner, localns=own, include_extras=True)


def is_typed_dict(kind: Any) -> bool:
    return hasattr(kind, "__required_keys__")  # also true of typing_extensions' own


class Option:
    """One member of a union, or the whole of any other annotation."""

    def __init__(self, annotation: Any, meta: tuple[Any, ...], is_loose: bool) -> None:
        self.kind: Any = get_origin(annotation) or annotation
        self.arguments = get_args(annotation)
        self.annotation: Any = Annotated[annotation, *meta] if meta else annotation
        self.constrained: Any = Annotated[self.kind, *meta] if meta else None
        self.literals: tuple[Any, ...] | None = None
        self._is_loose = is_loose
        if self.kind is Literal:
            self.kind, self.literals, self.arguments = object, self.arguments, ()

    def takes(self, kind: type) -> bool:
        if self.literals is not None:
            return any(type(literal) is kind for literal in self.literals)
        if self.kind is float and issubclass(kind, int):
            return True
        return issubclass(kind, dict if is_typed_dict(self.kind) else self.kind)

    @functools.cached_property
    def inner(self) -> list["Expected"]:
        """What a container's brackets allow."""
        arguments = (*self.arguments, int) if self.kind is Counter else self.arguments
        return [expected(each, self._is_loose) for each in arguments if each is not ...]

    @functools.cached_property
    def is_fixed_tuple(self) -> bool:
        return self.kind is tuple and bool(self.arguments) and self.arguments[-1] is not ...

    @functools.cached_property
    def entry(self) -> tuple["Expected", "Expected"]:
        """What it allows as a mapping's keys and values."""
        if is_typed_dict(self.kind) or not issubclass(self.kind, Mapping) or len(self.inner) != 2:
            return ANY, ANY
        return self.inner[0], self.inner[1]

    @functools.cached_property
    def fields(self) -> dict[str, "Expected"]:
        """Of a record or a TypedDict."""
        if conversions.is_model(self.kind):
            declared = {name: field.annotation for name, field in self.kind.model_fields.items()}
        else:
            try:
                declared = hints(self.kind)
            except NameError:  # its values say what they are
                declared = {}
        given = dict(zip(getattr(self.kind, "__parameters__", ()), self.arguments, strict=False))
        return {name: expected(_fill(t, given), self._is_loose) for name, t in declared.items()}

    @functools.cached_property
    def required_keys(self) -> frozenset[str]:
        """Of a TypedDict, which itself overlooks a NotRequired that is written as text."""
        with suppress(NameError):
            marks = {n: getattr(get_origin(t), "_name", "") for n, t in hints(self.kind).items()}
            return frozenset(n for n in self.kind.__required_keys__ if marks[n] != "NotRequired")
        return frozenset()


class Expected:
    """What an annotation allows. A loose one prefers that, and allows anything else too."""

    def __init__(self, annotation: Any, is_loose: bool) -> None:
        self.annotation = annotation
        self.options: list[Option] = []
        self.is_any = self.is_loose = is_loose
        self._add(annotation, ())
        free = [o for o in self.options if o.literals is None and not o.constrained]
        # JSON's scalars that fit whatever their value.
        self.scalars = frozenset(
            kind for kind in kinds.JSON_SCALARS if self.is_any or any(o.kind is kind for o in free)
        )
        self._takers: dict[type, list[Option]] = {}

    def _add(self, annotation: Any, meta: tuple[Any, ...]) -> None:
        origin, arguments = get_origin(annotation), get_args(annotation)
        kind = origin or annotation
        if origin is Annotated:
            self._add(arguments[0], (*meta, *(m for m in arguments if isinstance(m, msgspec.Meta))))
        elif origin in (typing.Union, types.UnionType):
            for member in arguments:
                self._add(member, meta)
        elif getattr(kind, "_name", None) in _WRAPPERS:
            self._add(arguments[0] if arguments else Any, meta)
        elif type(kind).__name__ == "TypeAliasType":
            given = dict(zip(kind.__type_params__, arguments, strict=False))
            self._add(_fill(kind.__value__, given), meta)
        elif isinstance(annotation, typing.NewType):
            self._add(annotation.__supertype__, meta)
        elif isinstance(annotation, TypeVar):
            self._add(annotation.__bound__ or Any, meta)
        elif annotation is None or annotation is typing.LiteralString:
            self._add(types.NoneType if annotation is None else str, meta)
        elif origin is Literal or (isinstance(kind, type) and not _is_open(kind)):
            self.options.append(Option(annotation, meta, self.is_loose))
        else:
            self.is_any = True

    def takers(self, kind: type) -> list[Option]:
        if (found := self._takers.get(kind)) is None:
            found = self._takers[kind] = [o for o in self.options if o.takes(kind)]
        return found

    @functools.cached_property
    def loose(self) -> "Expected":
        return expected(self.annotation, True)

    def __str__(self) -> str:
        names = (repr(o.literals) if o.literals else o.kind.__name__ for o in self.options)
        return " | ".join(names).replace("NoneType", "None")


def _is_open(kind: Any) -> bool:
    return kind in (Any, object) or getattr(kind, "_is_protocol", False)


def _fill(annotation: Any, given: dict[Any, Any]) -> Any:
    """With arguments in place of its type variables."""
    if isinstance(annotation, TypeVar):
        return given.get(annotation, annotation)
    if given and get_origin(annotation) and getattr(annotation, "__parameters__", ()):
        return annotation[tuple(given.get(each, each) for each in annotation.__parameters__)]
    return annotation


_cached = functools.lru_cache(maxsize=4096)(Expected)


def expected(annotation: Any, is_loose: bool = False) -> Expected:
    try:
        return _cached(annotation, is_loose)
    except TypeError:  # Annotated can hold what has no hash
        return Expected(annotation, is_loose)


def list_of(items: Expected) -> Expected:
    return expected(types.GenericAlias(list, items.annotation), items.is_loose)


def keyed_by(keys: Expected) -> Expected:
    return expected(types.GenericAlias(dict, (keys.annotation, None)))


ANY = expected(Any)
ANY_OPTION = Option(object, (), False)
