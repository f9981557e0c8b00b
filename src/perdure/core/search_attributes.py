"""Custom search attributes: checking their values, and the form in which filters see them."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import msgspec
from temporalio.api.common.v1 import Payload, SearchAttributes

from perdure.core import limits
from perdure.core.errors import InvalidArgument

# By Temporal's IndexedValueType.
TYPE_NAMES = {
    1: "Text",
    2: "Keyword",
    3: "Int",
    4: "Double",
    5: "Bool",
    6: "Datetime",
    7: "KeywordList",
}
_PYTHON_TYPES: dict[str, Any] = {
    "Text": str,
    "Keyword": str,
    "Int": Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)],
    "Double": float,
    "Bool": bool,
    "Datetime": datetime,
    "KeywordList": list[str],
}
_EPOCH = datetime.fromtimestamp(0, UTC)
_MOST_KEYS = 100
_VALUE_BYTES = 2 * 1024
_TOTAL_BYTES = 40 * 1024


def checked(given: SearchAttributes, registered: Mapping[str, int]) -> bytes:
    """The attributes, each labelled with its type, which SDKs need to read it back."""
    if len(given.indexed_fields) > _MOST_KEYS:
        raise InvalidArgument(f"there can be at most {_MOST_KEYS} search attributes")
    limits.check_size("search attributes", given.ByteSize(), _TOTAL_BYTES)
    labelled = SearchAttributes()
    for name, payload in given.indexed_fields.items():
        if name not in registered:
            raise InvalidArgument(f"search attribute {name[:100]} is not defined in this namespace")
        limits.check_size(f"search attribute {name}", len(payload.data), _VALUE_BYTES)
        type_name = TYPE_NAMES[registered[name]]
        try:
            if _value(payload, type_name) is None:
                continue
        except (ValueError, RecursionError) as error:
            raise InvalidArgument(
                f"invalid value for search attribute {name} of type {type_name}: {error}"
            ) from None
        labelled.indexed_fields[name].CopyFrom(payload)
        labelled.indexed_fields[name].metadata["type"] = type_name.encode()
    return labelled.SerializeToString()


def searchable(attributes: bytes) -> str:
    """A JSON object in which times are microseconds and texts are lists of their words."""
    values = {}
    for name, payload in SearchAttributes.FromString(attributes).indexed_fields.items():
        type_name = payload.metadata["type"].decode()
        value = _value(payload, type_name)
        if type_name == "Datetime":
            value = (value - _EPOCH) // timedelta(microseconds=1)
        elif type_name == "Text":
            value = words(value)
        values[name] = value
    return msgspec.json.encode(values).decode()


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def _value(payload: Payload, type_name: str) -> Any:
    value = msgspec.json.decode(payload.data or b"null")
    if value is None or value == []:
        return None
    # SDKs' untyped attributes put every value in a list.
    if type_name == "KeywordList":
        value = value if isinstance(value, list) else [value]
    elif isinstance(value, list) and len(value) == 1:
        value = value[0]
    value = msgspec.convert(value, _PYTHON_TYPES[type_name])
    if "\0" in "".join(value if isinstance(value, list | str) else ""):
        raise ValueError("it cannot contain a NUL character")
    if isinstance(value, datetime) and value.tzinfo is None:
        raise ValueError("it needs a time zone")
    return value
