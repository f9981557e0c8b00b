"""Refuses an annotation that no value could arrive as, before any work is done for it."""

import enum
import inspect
from collections import abc

from google.protobuf.message import Message

from perdure.sdk.converter import annotations, classes, conversions, kinds, records
from perdure.sdk.converter.annotations import Expected

_KNOWN: tuple[type, ...] = (
    *kinds.JSON_SCALARS,
    *(kinds.SCALARS | kinds.MOMENTS | kinds.ITEMS | kinds.ENTRIES).values(),
    memoryview,
    enum.Enum,
    Message,
)
_ABSTRACT = (
    *(abc.Iterable, abc.Collection, abc.Sequence, abc.MutableSequence),
    *(abc.Set, abc.MutableSet, abc.Mapping, abc.MutableMapping),
)


def check(allowed: Expected, seen: set[type]) -> None:
    """Raises TypeError or NameError."""
    for option in allowed.options:
        kind = option.kind
        if option.literals is not None or conversions.is_model(kind) or conversions.is_text(kind):
            continue
        inner = option.inner
        if annotations.is_typed_dict(kind) or records.layout_of(kind):
            if kind not in seen:
                seen.add(kind)
                names = annotations.hints(kind)
                if layout := records.layout_of(kind):
                    names = layout.keys  # a ClassVar or an InitVar is not sent
                inner = [*inner, *(option.fields[n] for n in names if n in option.fields)]
        elif not (issubclass(kind, _KNOWN) or kind in _ABSTRACT or _is_base_of_records(kind)):
            raise TypeError(f"a {kind.__qualname__} cannot be decoded; {conversions.SUPPORTED}")
        for each in inner:
            check(each, seen)


def _is_base_of_records(kind: type) -> bool:
    if inspect.isabstract(kind) and kind.__module__ != abc.Iterable.__module__:
        return True
    return any(map(records.layout_of, classes.subclasses(kind)))
