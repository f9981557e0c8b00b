"""Checking a start's options costs more than the rest of it, and callers repeat them."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

Shape = TypeVar("Shape")

_MOST_CACHED = 2048
_LARGEST_CACHED = 2048


def cached(*own_fields: str) -> Callable[[Callable[[Any], Shape]], Callable[[Any], Shape]]:
    """For a function of a request. It is given one without the fields that differ each time."""

    def decorate(read: Callable[[Any], Shape]) -> Callable[[Any], Shape]:
        @functools.lru_cache(_MOST_CACHED)
        def read_encoded(kind: Any, encoded: bytes) -> Shape:
            return read(kind.FromString(encoded))

        def shape_of(request: Any) -> Shape:
            kind: Any = type(request)
            shared = kind()
            shared.CopyFrom(request)
            for name in own_fields:
                shared.ClearField(name)
            if len(encoded := shared.SerializeToString()) > _LARGEST_CACHED:
                return read(shared)
            return read_encoded(kind, encoded)

        return shape_of

    return decorate
