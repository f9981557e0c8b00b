"""Memos and search attributes: named values that an execution carries beside its input."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias, get_args

from temporalio.api.common.v1 import Memo, Payload, Payloads, SearchAttributes
from temporalio.api.enums.v1 import IndexedValueType

from perdure.core.errors import InvalidArgument
from perdure.sdk.converter import values

AttributeType: TypeAlias = Literal[
    "keyword", "text", "int", "double", "bool", "datetime", "keyword_list"
]
OPTIONS = ("memo", "search_attributes")
_RESERVED = "perdure."


def check(option: str, given: object) -> None:
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise TypeError(f"{option} takes a dict of values by name, not {given!r:.100}")
    if any(name.startswith(_RESERVED) for name in given):
        raise InvalidArgument(f"in {option}, names that begin with {_RESERVED!r} are reserved")


def fields(given: Mapping[str, Any]) -> dict[str, Any]:
    """From a call's options, for a start request or a command."""
    found: dict[str, Any] = {}
    if memo := given.get("memo"):
        found["memo"] = Memo(fields={name: _memo(name, value) for name, value in memo.items()})
    if attributes := given.get("search_attributes"):
        indexed = {n: values.as_json(v, f"the search attribute {n}") for n, v in attributes.items()}
        found["search_attributes"] = SearchAttributes(indexed_fields=indexed)
    return found


def merged(old: Any, new: Any | None) -> Any:
    """Two memos, or two sets of search attributes. Where both have a name, the new one wins."""
    both = type(old)()
    for each in filter(None, (old, new)):
        both.MergeFrom(each)
    return both


def read(encoded: Mapping[str, Payload]) -> dict[str, Any]:
    return {name: values.peek(Payloads(payloads=[encoded[name]])) for name in sorted(encoded)}


def indexed_type(name: AttributeType) -> IndexedValueType.ValueType:
    if name not in get_args(AttributeType):
        choices = ", ".join(get_args(AttributeType))
        raise InvalidArgument(f"a search attribute's type is one of {choices}; not {name!r}")
    return IndexedValueType.Value(f"INDEXED_VALUE_TYPE_{name.upper()}")


def _memo(name: str, value: Any) -> Payload:
    payload = values.first(values.encode(value, f"the memo {name}"))
    if payload.data == b"[]":  # which in Temporal's protocol would remove it
        payload.data = b"[ ]"
    return payload
