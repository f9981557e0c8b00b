"""A function's parameters and result, as positional payloads."""

import functools
import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from typing import Any

from temporalio.api.common.v1 import Payloads

from perdure.core import limits
from perdure.sdk import values
from perdure.sdk.errors import BadValue


class Signature:
    def __init__(self, name: str, function: Callable[..., Any], returns: Any = Parameter.empty):
        self._name = name
        self._function = function
        self._returns = returns
        self._take(list(inspect.signature(function).parameters.values()))

    def _take(self, parameters: list[Parameter]) -> None:
        kinds = {parameter.kind for parameter in parameters}
        self._has_rest = Parameter.VAR_POSITIONAL in kinds
        self._has_keywords = Parameter.KEYWORD_ONLY in kinds
        if Parameter.VAR_KEYWORD in kinds or (self._has_rest and self._has_keywords):
            raise TypeError(
                f"{self._name}() cannot take **kwargs, or keywords after *args, because arguments "
                "travel by position. Take a dict or a dataclass."
            )
        self._parameters = parameters
        self._positional = sum(p.kind <= Parameter.POSITIONAL_OR_KEYWORD for p in parameters)
        required = [n for n, p in enumerate(parameters, 1) if p.default is Parameter.empty]
        self._fewest = max(required[: len(required) - self._has_rest], default=0)

    def drop_self(self) -> None:
        self._take(self._parameters[1:])

    # Annotations are read at first use, since they may name classes that are defined later.
    @functools.cached_property
    def _hints(self) -> dict[str, Any]:
        try:
            return typing.get_type_hints(self._function, include_extras=True)
        except (NameError, AttributeError) as error:
            raise BadValue(
                f"the annotations of {self._name}() cannot be read: {error}. Values are decoded "
                "by them, so import or define that name at the top level of its module."
            ) from None

    @functools.cached_property
    def _arguments(self) -> list[tuple[str, values.Decoder]]:
        found = []
        for parameter in self._parameters:
            what = f"argument {parameter.name!r} of {self._name}()"
            annotation = self._hints.get(parameter.name, Any)
            if parameter.default is None and annotation is not Any:
                annotation = typing.Optional[annotation]  # noqa: UP045 (not every annotation has |)
            found.append((what, values.decoder(annotation, what)))
        return found

    @functools.cached_property
    def result(self) -> values.Decoder:
        returns = self._returns
        if returns is Parameter.empty:
            returns = self._hints.get("return", Any)
        if returns in (typing.NoReturn, typing.Never):
            returns = Any
        return values.decoder(returns, f"the result of {self._name}()")

    def encode(self, into: Payloads, args: Sequence[Any], kwargs: Mapping[str, Any]) -> int:
        """Gives the size. Each value is decoded again, so that a wrong one fails here."""
        if kwargs or not self._fewest <= len(args) <= self._positional:
            args = self._bind(args, kwargs)
        arguments = self._arguments
        _ = self.result  # an unsupported annotation should fail before the work is done
        if self._has_rest:
            arguments = self._enough(len(args))
        for (what, decode), value in zip(arguments, args):  # noqa: B905 (some have defaults)
            decode(values.add(into, value, what))
        if (size := into.ByteSize()) > limits.PAYLOAD_BYTES:
            values.check_size(into, f"the input of {self._name}()", limits.LARGE_PAYLOAD_BYTES)
        return size

    def _enough(self, count: int) -> list[tuple[str, values.Decoder]]:
        """With that of *args repeated."""
        return self._arguments + self._arguments[-1:] * count

    def with_defaults(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[Sequence[Any], Mapping[str, Any]]:
        if not kwargs and len(args) >= len(self._parameters):
            return args, kwargs
        bound = inspect.Signature(self._parameters).bind(*args, **kwargs)
        bound.apply_defaults()
        return bound.args, bound.kwargs

    def _bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        try:
            bound = inspect.Signature(self._parameters).bind(*args, **kwargs)
        except TypeError as error:
            is_stray = kwargs.keys() - {parameter.name for parameter in self._parameters}
            advice = f". Options go in {self._name}.options(...)" if is_stray else ""
            raise TypeError(f"{self._name}(): {error}{advice}") from None
        if self._has_rest:
            return list(bound.args)
        given = [n for n, p in enumerate(self._parameters, 1) if p.name in bound.arguments]
        sent = self._parameters[: max(given, default=0)]
        return [bound.arguments.get(parameter.name, parameter.default) for parameter in sent]

    def decode(self, encoded: bytes) -> tuple[list[Any], dict[str, Any]]:
        payloads, arguments = Payloads.FromString(encoded).payloads, self._arguments
        count = len(payloads)
        if self._has_rest:
            arguments = self._enough(count)
        if not self._fewest <= count <= len(arguments):
            names = ", ".join(parameter.name for parameter in self._parameters)
            raise BadValue(f"{self._name}({names}) was called with {count} arguments")
        args = [arguments[n][1](payloads[n]) for n in range(count)]
        if not self._has_keywords:
            return args, {}
        split = self._positional
        keywords = (parameter.name for parameter in self._parameters[split:])
        return args[:split], dict(zip(keywords, args[split:], strict=False))
