"""Writes a value's JSON, and the nodes that say what the JSON does not.

The JSON comes first, as the value's own library writes it. Then the value and that JSON are walked
together, and any part that the JSON leaves out or alters goes inline in the table.
"""

import enum
import marshal
import math
import threading
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import timezone
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec

from perdure.sdk.converter import annotations, classes, conversions, kinds, nodes, reader, records
from perdure.sdk.converter.conversions import from_json, to_json
from perdure.sdk.converter.faults import Fault, UnknownType
from perdure.sdk.converter.nodes import ABSENT, PLAIN, REMADE

MOST_DEPTH = 200
_TOO_DEEP = f"it contains itself, or is nested more than {MOST_DEPTH} deep"
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}  # as protobuf's JSON has them
_EXACT = kinds.JSON_SCALARS - {float}
_LOCKS = (type(threading.Lock()), type(threading.RLock()))
_ORM_STATE = "_sa_instance_state"  # SQLAlchemy's bookkeeping, which is no part of the value
_ERRORS = (TypeError, ValueError, OverflowError, RecursionError, msgspec.EncodeError)


def encode(value: Any) -> bytes:
    try:
        return to_json(value)
    except _ERRORS as error:
        raise _located(value, error) from None


def is_plain(value: Any, data: bytes) -> bool:
    """Whether its JSON says all. This is quick for large values, since C does the walking."""
    kind = type(value)
    if kind is not dict and kind is not list:
        return kind in _EXACT or (kind is float and math.isfinite(value))
    try:
        marshal.dumps(value)  # refuses subclasses, which the comparison would take for their bases
        return bool(from_json(data) == value)
    except (ValueError, RecursionError):
        return False


class Writer:
    def __init__(self, value: Any, data: bytes) -> None:
        self._numbers: dict[nodes.Node, int] = {}
        self._names: dict[type, str] = {}
        self._flat: dict[type, int] = {}  # the node of a record whose fields are all plain
        self._depth = 0
        self._is_rewritten = False
        try:
            holder = [from_json(data)]
            root = self._part(value, holder, 0)
        except RecursionError:
            raise Fault(_TOO_DEEP) from None
        self.json = holder[0]
        self.data = to_json(self.json) if self._is_rewritten else data
        self.table = nodes.Table(root, list(self._numbers))

    def _add(self, node: nodes.Node) -> int:
        return self._numbers.setdefault(node, len(self._numbers) + 1)

    def _part(self, value: Any, holder: Any, key: Any) -> int:
        """The value is shown at `holder[key]`."""
        self._depth += 1
        try:
            if self._depth > MOST_DEPTH:
                raise Fault(_TOO_DEEP)
            part = self._describe(value, holder, key)
            return self._inline(value) if part is None else part
        finally:
            self._depth -= 1

    def _inline(self, value: Any) -> int:
        holder = [from_json(encode(value))]
        if (part := self._describe(value, holder, 0)) is None:
            raise Fault('two of its keys are the same in JSON, as 1 and "1" are')
        return self._add(nodes.Inline(to_json(holder[0]).decode(), part))

    def _describe(self, value: Any, holder: Any, key: Any) -> int | None:
        """None if the JSON there is not this value's."""
        kind, shown = type(value), holder[key]
        if kind is float and not math.isfinite(value):
            if shown is not None:
                return None
            holder[key], self._is_rewritten = _NOT_FINITE[repr(value)], True
            return self._add(nodes.Scalar("float"))
        if kind in kinds.JSON_SCALARS:
            return PLAIN if type(shown) is kind and shown == value else None
        if kinds.ITEMS.get(name := kind.__name__) is kind:
            return self._items(value, shown)
        if kinds.ENTRIES.get(name) is kind:
            return self._entries(value, shown)
        if isinstance(value, enum.Enum):
            part = self._part(value.value, holder, key)
            return self._add(nodes.Member(self._name(kind), part, value._name_))
        if layout := records.layout_of(kind):
            return self._record(value, layout, holder, key)
        if (node := _leaf(value)) is None:
            return self._subclass(value, holder, key)
        return self._add(node) if shown == from_json(to_json(value)) else None

    def _name(self, kind: type) -> str:
        if (name := self._names.get(kind)) is None:
            if (name := classes.remember(kind)) in self._names.values():
                raise Fault(f"it holds two different classes that are both named {name}")
            self._names[kind] = name
        return name

    def _parts(self, values: Sequence[Any], holder: Any, places: Iterable[Any]) -> tuple[int, ...]:
        shown = list(holder.values()) if type(holder) is dict else holder
        if _are_plain(values, shown):
            return (PLAIN,)
        parts = []
        for value, place in zip(values, places, strict=True):
            try:
                parts.append(self._part(value, holder, place))
            except Fault as fault:
                raise fault.under(place) from None
        return (parts[0],) if len(set(parts)) == 1 else tuple(parts)

    def _items(self, value: Any, shown: Any) -> int | None:
        if type(shown) is not list or len(shown) != len(value):
            return None
        kind, parts = type(value), self._parts(list(value), shown, range(len(shown)))
        if kind is list and parts == (PLAIN,):
            return PLAIN
        return self._add(nodes.Items(kind.__name__, parts, getattr(value, "maxlen", None)))

    def _entries(self, value: Any, shown: Any) -> int | None:
        if type(shown) is not dict or len(shown) != len(value):
            return None
        kind, keys, places = type(value), list(value), list(shown)
        parts = self._parts(list(value.values()), shown, places)
        keys_part = PLAIN if _are_plain(keys, places) else self._inline(keys)
        if kind is dict and parts == (PLAIN,) and keys_part == PLAIN:
            return PLAIN
        return self._add(nodes.Entries(kind.__name__, parts, keys_part, _factory(value)))

    def _subclass(self, value: Any, holder: Any, key: Any) -> int:
        kind = type(value)
        bases = (*kinds.IMMUTABLE_BASES, *kinds.MUTABLE_BASES)
        base = next((each for each in bases if isinstance(value, each)), None)
        if base is None or isinstance(value, defaultdict):
            raise UnknownType(conversions.why_not_sent(value))
        state = records.attributes_of(kind).state(value)
        try:
            attributes = self._inline(state) if state else PLAIN
        except UnknownType as fault:
            fault.problem += f". Or send {base.__name__}(...) of this {kind.__qualname__}"
            raise
        inner = self._part(_as_base(value, base), holder, key)
        return self._add(nodes.Subclass(self._name(kind), inner, attributes))

    def _record(self, value: Any, layout: records.Layout, holder: Any, key: Any) -> int:
        state, shown = layout.state(value), holder[key]
        is_flat = (
            not layout.is_model
            and type(shown) is dict
            and _are_plain(list(state.values()), list(shown.values()))
            and tuple(state) == tuple(shown) == layout.fields
        )
        if is_flat and (known := self._flat.get(layout.kind)):
            return known
        names = (*layout.fields, *(n for n in layout.others(state) if n not in layout.keys))
        keys = tuple(layout.keys.get(name, name) for name in names)
        parts, unknown = [], {}
        for name, place in zip(names, keys, strict=True):
            try:
                if name not in state:
                    parts.append(ABSENT)
                elif place is None:
                    parts.append(self._part(state[name], holder, key))
                elif _has(shown, place):
                    parts.append(self._part(state[name], shown, place))
                else:
                    parts.append(self._inline(state[name]))
            except UnknownType as fault:
                parts.append(REMADE)
                unknown[name] = fault.under(name)
            except Fault as fault:
                raise fault.under(name) from None
        if unknown:
            _check_remade(layout, holder[key], state, unknown)
        node = nodes.Record(
            self._name(layout.kind),
            layout.bases,
            len(layout.fields),
            names,
            tuple(parts),
            () if keys == names else keys,
            layout.stamps,
            tuple(sorted(value.__pydantic_fields_set__)) if layout.is_model else (),
            tuple(value.__pydantic_extra__ or ()) if layout.is_model else (),
            layout.plain_defaults,
        )
        number = self._add(node)
        if is_flat:
            self._flat[layout.kind] = number
        return number


def _are_plain(values: Sequence[Any], shown: Sequence[Any]) -> bool:
    types = list(map(type, values))
    return (
        kinds.JSON_SCALARS.issuperset(types) and values == shown and types == list(map(type, shown))
    )


def _has(shown: Any, place: str | int) -> bool:
    if type(place) is int:
        return type(shown) is list and place < len(shown)
    return type(shown) is dict and place in shown


def _as_base(value: Any, base: Any) -> Any:
    """Without the subclass's own methods, which may show something other than what it holds."""
    if base in (dict, OrderedDict):
        return base(base.items(value))
    if base in (str, int, float, bytes):
        return conversions.to_builtins(value)
    return base(base.__iter__(value))


def _factory(value: Any) -> str | None:
    if (factory := getattr(value, "default_factory", None)) is None:
        return None
    if kinds.FACTORIES.get(name := getattr(factory, "__name__", "")) is not factory:
        raise UnknownType("a defaultdict's own factory cannot be sent; send dict(...) of it")
    return name


def _leaf(value: Any) -> nodes.Node | None:
    kind: Any = type(value)
    if kinds.MOMENTS.get(name := kind.__name__) is kind:
        return nodes.Moment(name, *_zone(value.tzinfo), value.fold)
    if kinds.SCALARS.get(name) is kind:
        return nodes.Scalar(name)
    if isinstance(value, UUID | memoryview):  # as database drivers give them
        return nodes.Scalar("UUID" if isinstance(value, UUID) else "bytes")
    return nodes.Scalar(classes.name_of(kind)) if conversions.is_text(kind) else None


def _zone(zone: Any) -> tuple[float | None, str | None]:
    if zone is None:
        return None, None
    if isinstance(zone, ZoneInfo) and zone.key:
        return None, zone.key
    if (offset := zone.utcoffset(None)) is None:
        raise UnknownType(
            f"the rules of a {type(zone).__qualname__} time zone cannot be sent; "
            "convert it with .astimezone() to a ZoneInfo or to UTC"
        )
    is_labelled = type(zone) is timezone and zone.tzname(None) != timezone(offset).tzname(None)
    return offset.total_seconds(), zone.tzname(None) if is_labelled else None


def _check_remade(
    layout: records.Layout, shown: Any, state: dict[str, Any], unknown: dict[str, Fault]
) -> None:
    """An attribute that has no JSON is sent only if validation makes the same one again."""
    remade: dict[str, Any] = {}
    with suppress(Exception):
        remade = layout.state(reader.validate(shown, annotations.expected(layout.kind)))
    for name, fault in unknown.items():
        if name not in remade or not (name == _ORM_STATE or _is_same(state[name], remade[name])):
            raise fault


def _is_same(sent: Any, remade: Any) -> bool:
    if type(sent) is not type(remade):
        return False
    if sent is remade or isinstance(sent, _LOCKS):
        return True
    kind: Any = type(sent)
    if kind.__eq__ is object.__eq__:
        is_python = records.native_base(kind) is object
        return is_python and _is_same(object.__getstate__(sent), object.__getstate__(remade))
    with suppress(Exception):
        equal = sent == remade
        return bool(equal.all() if hasattr(equal, "all") else equal)  # an array compares by item
    return False


def _located(value: Any, error: Exception) -> Fault:
    """The fault of the innermost part that has no JSON, since msgspec does not say which."""
    path: list[Any] = []
    seen = {id(value)}
    is_endless = isinstance(error, RecursionError)
    while len(path) < MOST_DEPTH and (found := _first_failing(value)):
        step, value, error = found
        path.append(step)
        if id(value) in seen:
            is_endless = True
            break
        seen.add(id(value))
    if is_endless:
        fault = Fault(_TOO_DEEP)
    elif isinstance(error, UnicodeError):
        fault = Fault("the text has a lone surrogate, which is not Unicode; send it as bytes")
    else:
        fault = UnknownType(str(error))
    for step in reversed(path):
        fault.under(step)
    return fault


def _first_failing(value: Any) -> tuple[Any, Any, Exception] | None:
    children: Iterable[tuple[Any, Any]] = ()
    if layout := records.layout_of(type(value)):
        children = ((n, part) for n, part in layout.state(value).items() if n in layout.keys)
    elif isinstance(value, dict):
        children = value.items()
    elif isinstance(value, list | tuple | set | frozenset | deque):
        children = enumerate(value)
    for step, child in children:
        try:
            to_json(child)
        except _ERRORS as error:
            return step, child, error
    return None
