"""The items of `map` and `start_many`."""

import copy
import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ParamSpec, Self, overload

from perdure.core.errors import InvalidArgument
from perdure.sdk.definitions.functions import Function

P = ParamSpec("P")

MOST_ITEMS = 1_000_000


@dataclass(frozen=True)
class Item:
    """What `perdure.call` gives."""

    function: Function[..., Any] | None
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    changes: dict[str, Any] = field(default_factory=dict)

    def options(self, **changes: Any) -> Self:
        """As a function's, for this item alone."""
        return replace(self, changes=self.changes | changes)

    def function_for(self, usual: Function[..., Any]) -> Function[..., Any]:
        function = self.function or usual
        return function.options(**self.changes) if self.changes else function


@overload
def call(function: Function[P, Any], /, *args: P.args, **kwargs: P.kwargs) -> Item: ...
@overload
def call(*args: Any, **kwargs: Any) -> Item: ...
def call(*args: Any, **kwargs: Any) -> Item:
    """An item with several arguments, or with options: `call(a, b).options(id=...)`.

    With a function first, as in `call(f.options(id=...), a, b)`, type checkers see the arguments.
    """
    if args and isinstance(args[0], Function):
        return Item(args[0], args[1:], kwargs)
    return Item(None, args, kwargs)


def listed(verb: str, function: object, items: Iterable[Any]) -> list[Any]:
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise TypeError(
            f"{verb}() takes a list of items, or another plain iterable; not {type(items).__name__}"
        )
    if isinstance(items, Iterator) and isinstance(function, Function):
        items = map(_snapshot, items)
    found = list(itertools.islice(items, MOST_ITEMS + 1))
    if len(found) > MOST_ITEMS:
        raise InvalidArgument(
            f"{verb}() takes at most {MOST_ITEMS:,} items; these are more, or endless"
        )
    if getattr(function, "given", {}).get("id") and sum(type(one) is not Item for one in found) > 1:
        raise InvalidArgument(
            f"{verb}() cannot give all its items one id; write perdure.call(x).options(id=...)"
        )
    return found


def _snapshot(item: Any) -> Any:
    """A generator may change an object that it has given, and give it again."""
    if type(item) is Item:
        return replace(item, args=_snapshot(item.args), kwargs=_snapshot(item.kwargs))
    try:
        return copy.deepcopy(item)
    except TypeError:  # nor can it be sent, and that error names the part at fault
        return item
