"""The types that msgspec does not know, as JSON's types and back."""

import functools
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Awaitable, Iterable, Iterator
from pathlib import PurePath
from typing import Any, get_args, get_origin

import msgspec
from google.protobuf.message import Message

_SUPPORTED = (
    "use JSON's types, a dataclass, a pydantic model, or a datetime, Decimal, UUID, enum or bytes"
)
# What each container travels as, and what rebuilds it.
_CONTAINERS: dict[Any, tuple[Any, Any]] = {
    Counter: (dict, Counter),
    OrderedDict: (dict, OrderedDict),
    defaultdict: (dict, functools.partial(defaultdict, None)),
    deque: (list, deque),
    Iterable: (list, list),
}


def to_builtins(value: Any) -> Any:
    kind: Any = type(value)
    if _is_model(kind):
        return value.model_dump(mode="json", by_alias=_reads_its_aliases(kind), round_trip=True)
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, deque):
        return list(value)
    # Subclasses, such as Django's SafeString and NumPy's float64.
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    advice = "is an `await` missing?" if isinstance(value, Awaitable) else _SUPPORTED
    raise TypeError(f"a {kind.__qualname__} cannot be sent; {advice}")


def from_builtins(annotation: Any, value: Any) -> Any:
    kind = get_origin(annotation) or annotation
    if _is_model(kind):
        return _to_model(kind, value)
    if kind in _CONTAINERS:
        plain, rebuild = _CONTAINERS[kind]
        arguments = get_args(annotation)
        if arguments:
            plain = plain[(*arguments, int) if kind is Counter else arguments]
        text = msgspec.json.encode(value)
        return rebuild(msgspec.json.decode(text, type=plain, dec_hook=from_builtins))
    if issubclass(kind, PurePath):
        return kind(value)
    return value  # msgspec reports it if it is not an instance


def check_annotation(annotation: Any) -> None:
    """msgspec takes any class, and would refuse a result only after the work was done."""
    for part in _parts(msgspec.inspect.type_info(annotation), set()):
        if isinstance(part, msgspec.inspect.CustomType):
            kind = get_origin(part.cls) or part.cls
            is_known = kind is object or kind in _CONTAINERS or _is_model(kind)
            if not is_known and not issubclass(kind, PurePath | Message):
                raise TypeError(f"a {kind.__qualname__} cannot be decoded; {_SUPPORTED}")


def refuse_secrets(value: Any) -> Any:
    """A hook that finds pydantic's secrets, which it would write as a row of stars."""
    if hasattr(value, "get_secret_value"):
        raise TypeError(
            f"a {type(value).__name__} is not sent, because values are stored as plain text; "
            "pass the secret's name, and look it up in the activity"
        )
    if _is_model(type(value)):
        return list(dict(value).values())
    return list(value) if isinstance(value, deque) else ""


def _to_model(model: Any, value: Any) -> Any:
    from pydantic import ValidationError  # there is a model, so it is installed

    names = {} if _reads_its_aliases(model) else {"by_name": True}
    try:
        return model.model_validate_json(msgspec.json.encode(value), **names)
    except ValidationError as error:
        # Its own text quotes the input, which must stay out of logs.
        problems = (
            f"{'.'.join(map(str, [model.__name__, *problem['loc']]))}: {problem['msg']}"
            for problem in error.errors()
        )
        raise ValueError("; ".join(problems)) from None


def _is_model(kind: Any) -> bool:
    return hasattr(kind, "model_validate_json")


@functools.lru_cache(maxsize=1024)
def _reads_its_aliases(model: Any) -> bool:
    """False if a field is written under one name and read under another, and so would be lost."""
    return all(
        part.get("serialization_alias") == part.get("validation_alias")
        for part in _parts(dict(model.__pydantic_core_schema__), set())
        if isinstance(part, dict) and part.get("type") in ("model-field", "dataclass-field")
    )


def _parts(schema: Any, seen: set[int]) -> Iterator[Any]:
    """Every node of a msgspec or pydantic schema, which may contain itself."""
    if id(schema) in seen:
        return
    seen.add(id(schema))
    yield schema
    if isinstance(schema, msgspec.Struct):
        schema = msgspec.structs.asdict(schema)
    if isinstance(schema, dict | list | tuple):
        for inner in schema.values() if isinstance(schema, dict) else schema:
            yield from _parts(inner, seen)
