"""The name and the types of a signal, a query or an update, as its senders need them."""

import functools
import typing
from typing import Any, Generic, Self, TypeVar

from temporalio.api.common.v1 import Payloads

from perdure.core import limits
from perdure.sdk.converter import values

T = TypeVar("T")


class Message:
    def __init__(self, name: str) -> None:
        self.name = limits.check_name(f"the {type(self).__name__.lower()}'s name", name)

    def __repr__(self) -> str:
        return f"<{type(self).__name__.lower()} {self.name}>"

    @classmethod
    def _checked(cls, given: object) -> Self:
        if not isinstance(given, cls):
            kind = cls.__name__.removesuffix("Definition")
            name = repr(given) if isinstance(given, str) else "name"
            raise TypeError(f"this takes a perdure.{kind}({name}), not {given!r}")
        return given

    # Python notes the types in brackets only after __init__.
    @functools.cached_property
    def _types(self) -> tuple[Any, ...]:
        return typing.get_args(getattr(self, "__orig_class__", None)) or (Any, Any)

    @functools.cached_property
    def _input(self) -> values.Converter:
        return values.Converter(self._types[0], f"the value of {self!r}", "function")

    @functools.cached_property
    def _result(self) -> values.Converter:
        return values.Converter(self._types[-1], f"the result of {self!r}", "function", True)

    def _encode(self, value: Any) -> Payloads:
        """A wrong value fails at its sender. None is no payload, as other SDKs' handlers expect."""
        payloads = self._input.encode(value)
        return Payloads() if value is None else payloads


class SignalDefinition(Message, Generic[T]):
    """A `perdure.Signal`, without the means to receive it."""
