"""A run's memo and search attributes, which change key by key."""

from typing import Any, TypeVar

from temporalio.api.common.v1 import Memo, SearchAttributes

P = TypeVar("P", Memo, SearchAttributes)


def merge(old: P, changes: P, keeps_empty: bool = False) -> P:
    """A null removes its key. So does an empty list, unless it `keeps_empty`."""
    entries = _entries(old)
    for name, payload in _entries(changes).items():
        is_null = payload.metadata.get("encoding") == b"binary/null"
        if is_null or payload.data == b"null" or (payload.data == b"[]" and not keeps_empty):
            entries.pop(name, None)
        else:
            entries[name].CopyFrom(payload)
    return old


def _entries(properties: Memo | SearchAttributes) -> Any:
    return properties.fields if isinstance(properties, Memo) else properties.indexed_fields
