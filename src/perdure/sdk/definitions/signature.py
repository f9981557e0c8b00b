"""A function's parameters and result, as payloads.

Arguments are sent in the order of the parameters, for other SDKs, and each carries its name.
"""

import functools
import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from inspect import Parameter
from typing import Any

from temporalio.api.common.v1 import Payload, Payloads

from perdure.core import limits
from perdure.core.payloads import FAILURE, KEYWORDS, NAME, OMITTED, TYPES
from perdure.sdk.converter import annotations, values
from perdure.sdk.converter.reader import Source
from perdure.sdk.converter.values import Converter
from perdure.sdk.definitions import failure
from perdure.sdk.errors import BadValue

_SKIPPED: Any = object()


class Signature:
    def __init__(self, name: str, function: Callable[..., Any], returns: Any = Parameter.empty):
        """`returns` is given for a function of another program."""
        self._name = name
        self._function = function
        self._returns = returns
        self._is_wrapped = hasattr(function, "__wrapped__")
        self._source: Source = "function" if returns is Parameter.empty else "caller"
        self._take(list(annotations.parameters(function).parameters.values()))

    @classmethod
    def remote(cls, name: str, parameters: Sequence[str] | None, returns: Any) -> "Signature":
        signature = cls(name, lambda *args: None, returns)
        if parameters is not None:
            if isinstance(parameters, str):
                raise TypeError(f"parameters takes a list of names, as in [{parameters!r}]")
            named = [
                Parameter(p, Parameter.POSITIONAL_OR_KEYWORD, default=None) for p in parameters
            ]
            signature._take(list(inspect.Signature(named).parameters.values()))
        return signature

    def _take(self, parameters: list[Parameter]) -> None:
        kinds = {parameter.kind for parameter in parameters}
        self._has_rest = Parameter.VAR_POSITIONAL in kinds
        self._has_keywords = Parameter.KEYWORD_ONLY in kinds
        if Parameter.VAR_KEYWORD in kinds or (self._has_rest and self._has_keywords):
            raise TypeError(
                f"{self._name}() cannot take **kwargs, or keywords after *args, because callers "
                "in other languages pass arguments by position. Take a dict or a dataclass."
            )
        self._parameters = parameters
        self._names = [p.name.encode() for p in parameters[: len(parameters) - self._has_rest]]
        self._positional = sum(p.kind <= Parameter.POSITIONAL_OR_KEYWORD for p in parameters)
        required = [n for n, p in enumerate(parameters, 1) if p.default is Parameter.empty]
        self._fewest = max(required[: len(required) - self._has_rest], default=0)

    def takes_one(self) -> bool:
        return self._fewest <= 1 and bool(self._positional or self._has_rest)

    def places_of(self, option: str, names: object) -> list[int]:
        if not isinstance(names, list | tuple):
            raise TypeError(f"{option} takes a list of parameters' names, not {names!r}")
        own = [parameter.name for parameter in self._parameters]
        for name in names:
            if name not in own:
                raise TypeError(f"{option} names {name!r}, and {self._name} has no such parameter")
        return [own.index(name) for name in names]

    def drop_self(self) -> None:
        self._take(self._parameters[1:])

    # Annotations are read at first use, since they may name classes that are defined later.
    @functools.cached_property
    def _hints(self) -> dict[str, Any]:
        try:
            return annotations.hints(self._function)
        except (NameError, AttributeError) as error:
            raise BadValue(
                f"the annotations of {self._name}() cannot be read: {error}. Values are decoded "
                "by them, so import or define that name at the top level of its module."
            ) from None

    @functools.cached_property
    def _converters(self) -> list[Converter]:
        found = []
        for parameter in self._parameters:
            what = f"argument {parameter.name!r} of {self._name}()"
            annotation = self._hints.get(parameter.name, Any)
            if parameter.default is None and annotation is not Any:
                annotation = typing.Optional[annotation]  # noqa: UP045 (not every annotation has |)
            found.append(Converter(annotation, what, self._source))
        return found

    def _converter(self, place: int) -> Converter:
        return self._converters[min(place, len(self._parameters) - 1)]  # that of *args repeats

    @functools.cached_property
    def _result(self) -> Converter:
        returns = self._hints.get("return", Any) if self._source == "function" else self._returns
        if returns in (typing.NoReturn, typing.Never):
            returns = Any
        return Converter(returns, f"the result of {self._name}()", self._source, True)

    @functools.cached_property
    def result(self) -> values.Decoder:
        return self._result.decode

    def encode_result(self, value: Any) -> Payloads:
        try:
            converter = self._result
        except BadValue:  # a caller in another language needs no annotation
            return values.encode_result(value, f"the result of {self._name}()")
        return converter.encode_result(value)

    def encode(self, into: Payloads, args: Sequence[Any], kwargs: Mapping[str, Any]) -> int:
        """Gives the size. A wrong value fails here."""
        by_position, first = len(args), len(into.payloads)
        if kwargs or not self._fewest <= by_position <= self._positional:
            args = self._in_order(args, kwargs)
        converters = self._converters
        _ = self.result  # an unsupported annotation should fail before the work is done
        for place, (name, value) in enumerate(zip(self._names, args, strict=False)):
            if value is _SKIPPED:
                self._hold_place(into, place).metadata[NAME] = name
            else:
                converters[place].add(into, value).metadata[NAME] = name
        if kwargs and self._is_wrapped:
            into.payloads[first + by_position].metadata[KEYWORDS] = b"true"
        if self._has_rest:
            for value in args[len(self._names) :]:
                converters[-1].add(into, value)
        if (size := into.ByteSize()) > limits.PAYLOAD_BYTES:
            values.check_size(into, f"the input of {self._name}()", limits.LARGE_PAYLOAD_BYTES)
        return size

    def _hold_place(self, into: Payloads, place: int) -> Payload:
        """A worker that binds by position gets the caller's default."""
        try:
            payload = values.add(into, self._parameters[place].default, "a default")
        except BadValue:  # a sentinel
            payload = values.add(into, None, "a default")
        payload.metadata[OMITTED] = b"true"
        return payload

    def with_defaults(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[Sequence[Any], Mapping[str, Any]]:
        if not kwargs and len(args) >= len(self._parameters):
            return args, kwargs
        bound = inspect.Signature(self._parameters).bind(*args, **kwargs)
        bound.apply_defaults()
        return bound.args, bound.kwargs

    def by_name(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        bound = inspect.Signature(self._parameters).bind(*args, **kwargs)
        bound.apply_defaults()
        return dict(bound.arguments)

    def _in_order(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        try:
            bound = inspect.Signature(self._parameters).bind(*args, **kwargs)
        except TypeError as error:
            is_stray = kwargs.keys() - {parameter.name for parameter in self._parameters}
            advice = f". Options go in {self._name}.options(...)" if is_stray else ""
            raise TypeError(f"{self._name}(): {error}{advice}") from None
        if len(args) > self._positional:
            return list(args)
        given = [n for n, p in enumerate(self._parameters, 1) if p.name in bound.arguments]
        sent = self._parameters[: max(given, default=0)]
        return [bound.arguments.get(parameter.name, _SKIPPED) for parameter in sent]

    def decode(self, encoded: bytes) -> tuple[list[Any], dict[str, Any]]:
        # A slice is a list, which is far quicker to go through than the message's own field.
        payloads, converters = Payloads.FromString(encoded).payloads[:], self._converters
        if self._is_in_order(payloads):
            args = [each.decode(p) for each, p in zip(converters, payloads, strict=False)]
        elif payloads and FAILURE in payloads[0].metadata:
            return [failure.read(payloads)], {}
        else:
            args = [
                self._parameters[n].default if p is None else self._converter(n).decode(p)
                for n, p in enumerate(self._bind(payloads))
            ]
        if self._is_wrapped and (marked := [KEYWORDS in p.metadata for p in payloads]).count(True):
            return self._as_called(args, payloads, marked.index(True))
        if not self._has_keywords:
            return args, {}
        split = self._positional
        keywords = (parameter.name for parameter in self._parameters[split:])
        return args[:split], dict(zip(keywords, args[split:], strict=False))

    def _as_called(
        self, args: list[Any], payloads: Sequence[Payload], by_position: int
    ) -> tuple[list[Any], dict[str, Any]]:
        """A decorator can tell keywords from positions, so it is shown the caller's own."""
        split, given = min(by_position, self._positional), dict(_given(_by_name(payloads)))
        rest = zip(self._names[split:], args[split:], strict=False)
        return args[:split], {name.decode(): value for name, value in rest if name in given}

    def _is_in_order(self, payloads: Sequence[Payload]) -> bool:
        if not self._fewest <= len(payloads) <= len(self._names):
            return False
        for payload, name in zip(payloads, self._names, strict=False):
            metadata = payload.metadata
            if metadata.get(NAME) != name or OMITTED in metadata:
                return False
        return True

    def _bind(self, payloads: Sequence[Payload]) -> list[Payload | None]:
        """The payload of each parameter, or None for its default, and then those of *args."""
        names = _names(payloads)
        if not any(names):
            if len(names) < self._fewest or (len(names) > len(self._names) and not self._has_rest):
                raise BadValue(f"{self._shown()} was called with {len(names)} arguments")
            return list(payloads)
        bound: list[Payload | None] = [None] * len(self._names)
        for place, (name, payload) in enumerate(zip(names, payloads, strict=True)):
            if OMITTED in payload.metadata:
                continue
            if name is None and self._has_rest:
                bound.append(payload)
                continue
            if name in self._names:
                place = self._names.index(name)
            elif not self._is_nameless(place, names):
                raise self._unbound(names, f"it has no parameter for {_show_name(name)}")
            if bound[place] is not None:
                raise self._unbound(names, f"{_show_name(name)} is given twice")
            bound[place] = payload
        for parameter, found in zip(self._parameters[: len(self._names)], bound, strict=False):
            if found is None and parameter.default is Parameter.empty:
                raise self._unbound(names, f"{parameter.name} is missing, and has no default")
        return bound

    def _is_nameless(self, place: int, names: list[bytes | None]) -> bool:
        """A positional-only parameter takes what is in its place, so that it can be renamed."""
        if place >= len(self._names) or self._names[place] in names:
            return False
        return self._parameters[place].kind is Parameter.POSITIONAL_ONLY

    def _shown(self) -> str:
        return f"{self._name}({', '.join(parameter.name for parameter in self._parameters)})"

    def _unbound(self, names: list[bytes | None], problem: str) -> BadValue:
        """Another version of the function made the call, so another worker may run it."""
        return values.unreadable(
            f"{self._shown()} was called with ({', '.join(map(_show_name, names)):.500}): "
            f"{problem}. Keep a parameter until the calls that name it have finished."
        )

    def is_same_call(self, recorded: Payloads, now: Payloads, ignored: Sequence[str] = ()) -> bool:
        """For replay. Parameters may have been reordered or renamed since, but not both."""
        old, new = _by_name(recorded.payloads), _by_name(now.payloads)
        place_of = {name: place for place, (name, _) in enumerate(new)}
        if all(name in place_of and name is not None for name, _ in old):
            if len(given := _given(old)) != len(_given(new)):
                return False
            pairs = [(place_of[name], payload) for name, payload in given]
            if any(OMITTED in new[place][1].metadata for place, _ in pairs):
                return False
        elif all(place_of.get(name, n) == n for n, (name, _) in enumerate(old) if name):
            if len(old) != len(new):
                return False
            pairs = [(place, payload) for place, (_, payload) in enumerate(old)]
        else:
            return False
        skipped = {place_of.get(name.encode()) for name in ignored}
        return all(
            place in skipped or self._is_same_value(place, payload, new[place][1])
            for place, payload in pairs
        )

    def _is_same_value(self, place: int, old: Payload, new: Payload) -> bool:
        decode = self._converter(place).decode
        kinds = values.identities(old), values.identities(new)
        if all(kinds) and kinds[0] != kinds[1]:  # as Charge(5) and Refund(5) differ
            with suppress(Exception):
                return bool(decode(old) == decode(new))
            return False
        if old.data == new.data and old.metadata.get("encoding") == new.metadata.get("encoding"):
            return True
        # Equal values can differ as text: a set's order, or a new field that has a default.
        with suppress(Exception):
            if decode(values.without_table(old)) == decode(values.without_table(new)):
                return True
        with suppress(Exception):
            return TYPES in old.metadata and bool(decode(old) == decode(new))
        return False


def _names(payloads: Sequence[Payload]) -> list[bytes | None]:
    return [payload.metadata.get(NAME) for payload in payloads]


def _show_name(name: bytes | None) -> str:
    return "an argument with no name" if name is None else name[:100].decode(errors="replace")


def _by_name(payloads: Sequence[Payload]) -> list[tuple[Any, Payload]]:
    return list(zip(_names(payloads), payloads, strict=True))


def _given(named: list[tuple[Any, Payload]]) -> list[tuple[Any, Payload]]:
    return [(name, payload) for name, payload in named if OMITTED not in payload.metadata]
