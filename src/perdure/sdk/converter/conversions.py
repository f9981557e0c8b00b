"""Values as JSON for any reader, and JSON from any writer as validated values."""

import functools
import ipaddress
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable, Iterator
from pathlib import PurePath
from typing import Any, get_args, get_origin

import msgspec

from perdure.sdk.converter.faults import Fault

SUPPORTED = (
    "use JSON's types, a dataclass, a pydantic model, or a datetime, Decimal, UUID, enum or bytes"
)
_ADDRESSES = (
    ipaddress.IPv4Address,
    ipaddress.IPv6Address,
    ipaddress.IPv4Network,
    ipaddress.IPv6Network,
)
_URLS = ("_BaseUrl", "_BaseMultiHostUrl", "Url", "MultiHostUrl")
# What each container travels as, and what rebuilds it.
_CONTAINERS: dict[Any, tuple[Any, Any]] = {
    Counter: (dict, Counter),
    OrderedDict: (dict, OrderedDict),
    defaultdict: (dict, functools.partial(defaultdict, None)),
    deque: (list, deque),
    Iterable: (list, list),
}


def to_builtins(value: Any) -> Any:
    """For the types that msgspec does not know."""
    kind: Any = type(value)
    if is_model(kind):
        return _from_model(value)
    if is_text(kind):
        return str(value)
    if isinstance(value, deque):
        return list(value)
    # Subclasses, such as Django's SafeString and NumPy's float64.
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if isinstance(value, bytes):
        return bytes(value)
    raise TypeError(why_not_sent(value))


to_json = msgspec.json.Encoder(enc_hook=to_builtins).encode
from_json = msgspec.json.Decoder().decode


def why_not_sent(value: Any) -> str:
    name = type(value).__qualname__
    if hasattr(type(value), "get_secret_value"):
        return (
            f"a {name} is not sent, because values are stored as plain text; "
            "pass the secret's name, and look it up in the activity"
        )
    advice = "is an `await` missing?" if isinstance(value, Awaitable) else SUPPORTED
    return f"a {name} cannot be sent; {advice}"


def _from_model(model: Any) -> Any:
    kind: Any = type(model)
    by_alias = reads_its_aliases(kind)
    try:
        return model.model_dump(mode="json", by_alias=by_alias, round_trip=True, warnings=False)
    except (ValueError, TypeError):  # such as for bytes that are not UTF-8, which msgspec can write
        return {
            (by_alias and field.serialization_alias) or name: getattr(model, name)
            for name, field in kind.model_fields.items()
            if not field.exclude
        }


def is_model(kind: Any) -> bool:
    return hasattr(kind, "model_validate_json")


@functools.lru_cache(maxsize=1024)
def is_text(kind: type) -> bool:
    """Whether it is one of the library classes that `str()` writes and the constructor reads."""
    library = kind.__module__.partition(".")[0]
    if library in ("pydantic", "pydantic_core"):
        return any(base.__name__ in _URLS for base in kind.__mro__)
    return library in ("pathlib", "ipaddress") and issubclass(kind, (PurePath, *_ADDRESSES))


def validator(annotation: Any) -> Callable[[bytes], Any] | None:
    """What reads JSON as input. None if msgspec cannot, as for a union of records."""
    try:
        return _cached_validator(annotation)
    except TypeError:  # Annotated can hold what has no hash
        return _validator(annotation)


def _validator(annotation: Any) -> Callable[[bytes], Any] | None:
    try:
        return msgspec.json.Decoder(annotation, dec_hook=_from_builtins).decode
    except (TypeError, NameError):
        return None


_cached_validator = functools.lru_cache(maxsize=1024)(_validator)


def _from_builtins(annotation: Any, value: Any) -> Any:
    kind = get_origin(annotation) or annotation
    if is_model(kind):
        return to_model(kind, msgspec.json.encode(value))
    if kind in _CONTAINERS:
        plain, rebuild = _CONTAINERS[kind]
        arguments = get_args(annotation)
        if arguments:
            plain = plain[(*arguments, int) if kind is Counter else arguments]
        text = msgspec.json.encode(value)
        return rebuild(msgspec.json.decode(text, type=plain, dec_hook=_from_builtins))
    if is_text(kind) and isinstance(value, str):
        return kind(value)
    return value  # msgspec reports it if it is not an instance


def to_model(model: Any, value: bytes | dict[str, Any]) -> Any:
    """From JSON, or from Python's values."""
    from pydantic import ValidationError  # there is a model, so it is installed

    names = {} if reads_its_aliases(model) else {"by_name": True}
    try:
        read = model.model_validate_json if isinstance(value, bytes) else model.model_validate
        return read(value, **names)
    except ValidationError as error:
        # Its own text quotes the input, which must stay out of logs.
        problems = (
            f"{'.'.join(map(str, [model.__name__, *problem['loc']]))}: {problem['msg']}"
            for problem in error.errors()
        )
        raise Fault("; ".join(problems)) from None


@functools.lru_cache(maxsize=1024)
def reads_its_aliases(model: Any) -> bool:
    """False if a field is written under one name and read under another, and so would be lost."""
    return all(
        part.get("serialization_alias") == part.get("validation_alias")
        for part in _parts(dict(model.__pydantic_core_schema__), set())
        if isinstance(part, dict) and part.get("type") in ("model-field", "dataclass-field")
    )


def _parts(schema: Any, seen: set[int]) -> Iterator[Any]:
    """Every node of a pydantic schema, which may contain itself."""
    if id(schema) in seen:
        return
    seen.add(id(schema))
    yield schema
    if isinstance(schema, dict | list | tuple):
        for inner in schema.values() if isinstance(schema, dict) else schema:
            yield from _parts(inner, seen)
