"""What the protos' descriptors say of how messages nest."""

from collections.abc import Container
from typing import Any


def is_map(field: Any) -> bool:
    return field.message_type is not None and bool(field.message_type.GetOptions().map_entry)


def reachable(kind: Any, stop_at: Container[Any] = ()) -> set[Any]:
    """A message type and all that can be nested in it, without entering those in `stop_at`."""
    found, waiting = set(), [kind]
    while waiting:
        kind = waiting.pop()
        if kind is not None and kind not in found and kind not in stop_at:
            found.add(kind)
            waiting += [field.message_type for field in kind.fields]
    return found
