"""Rebuilds a value from its JSON, its table of nodes, and the receiver's annotation."""

import enum
import functools
import itertools
import operator
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import timedelta, timezone
from typing import Any, Literal, TypeAlias
from zoneinfo import ZoneInfo

import msgspec

from perdure.sdk.converter import (
    annotations,
    classes,
    conversions,
    kinds,
    nodes,
    plans,
    records,
    versions,
)
from perdure.sdk.converter.annotations import ANY, ANY_OPTION, Expected, Option
from perdure.sdk.converter.conversions import from_json, to_json
from perdure.sdk.converter.faults import Fault, OtherVersion
from perdure.sdk.converter.nodes import PLAIN

# Whose annotation it is. Both sides have a function's. A caller that knows the function only by
# name gets JSON for the classes that it does not ask for, whichever ones its process has loaded.
Source: TypeAlias = Literal["function", "caller", "none"]

_PLAIN_NODES: dict[type, nodes.Node] = {
    list: nodes.Items("list", (PLAIN,)),
    dict: nodes.Entries("dict", (PLAIN,)),
}
_BINARY = (bytes, bytearray)
# Nodes are shared, so a small table could stand for a huge value. Reading stops at this much.
_MOST_BYTES, _MOST_BYTES_FOR_EACH_BYTE, _ATTRIBUTE_BYTES = 64 << 20, 256, 32


def validate(json: Any, allowed: Expected) -> Any:
    """Reads JSON as input: records are constructed, and their validators run."""
    if whole := conversions.validator(allowed.annotation):
        return _run(whole, json)
    return Reader(None, 0).read(json, PLAIN, allowed)


def _run(validator: Any, json: Any) -> Any:
    try:
        return validator(to_json(json))
    except msgspec.ValidationError as error:
        raise Fault(str(error)) from None


class Reader:
    """`is_strict` is for the sender, which refuses what a receiver would have to convert."""

    def __init__(
        self,
        table: nodes.Table | None,
        size: int,
        source: Source = "none",
        is_strict: bool = False,
        is_result: bool = False,
    ) -> None:
        self._is_result = is_result
        self.has_constructed = False  # a record, from a dict
        self._is_native = table is not None
        self._table = table or nodes.Table(PLAIN, [])
        self._is_trusted = source == "function" and self._table.is_checked
        self._is_guess = source == "caller"
        self._is_strict = is_strict
        self._may_convert = True
        self._room = _MOST_BYTES + _MOST_BYTES_FOR_EACH_BYTE * size
        self._classes: dict[tuple[str, Expected], Any] = {}
        self._plans: dict[tuple[int, Expected], plans.Plan | None] = {}
        self.rivals: set[str] = set()

    def read(self, json: Any, part: int, allowed: Expected) -> Any:
        node: Any
        if part != PLAIN:
            node = self._table.nodes[part - 1]
        elif allowed.is_any or type(json) in allowed.scalars:
            return json
        elif (node := _PLAIN_NODES.get(type(json))) is None:
            return self._fit(json, json, allowed)
        match node:
            case nodes.Record():
                return self._record(json, node, allowed)
            case nodes.Items() | nodes.Entries():
                return self._container(json, node, allowed)
            case nodes.Scalar():
                return self._fit(_scalar(json, node), json, allowed)
            case nodes.Moment():
                return self._fit(_moment(json, node), json, allowed)
            case nodes.Member():
                return self._member(json, node, allowed)
            case nodes.Subclass():
                return self._subclass(json, node, allowed)
        self._spend(len(node.json))
        return self.read(from_json(node.json), node.part, allowed)

    def _spend(self, size: int) -> None:
        self._room -= size + _ATTRIBUTE_BYTES
        if self._room < 0:
            raise Fault("the parts that its JSON leaves out are too large")

    def _fit(self, value: Any, json: Any, allowed: Expected) -> Any:
        """For a value that has no parts."""
        kind = type(value)
        if allowed.is_any:
            return value
        # Other languages write 1.0 as 1.
        for option in allowed.takers(kind) if self._is_native else ():
            if option.literals is None:
                _check_constraints(option, json)
                return value
            if any(type(each) is kind and each == value for each in option.literals):
                return value
        if kind in _BINARY and not any(option.kind in _BINARY for option in allowed.options):
            raise _misfit(allowed, kind.__name__)
        converted = self._convert(json, allowed, kind.__name__, value is json)
        if self._is_strict and type(converted) in _BINARY:  # it took the text for base64
            raise _misfit(allowed, kind.__name__)
        return converted

    def _convert(self, json: Any, allowed: Expected, got: str, is_json: bool) -> Any:
        """For a part that is not what the annotation says. A sender lets only JSON stand in."""
        if not self._may_convert or (self._is_strict and not is_json):
            raise _misfit(allowed, got)
        if whole := conversions.validator(allowed.annotation):
            return _run(whole, json)
        fitting, faults = [], []
        for option in allowed.options:
            try:
                fitting.append(self._convert_to(json, option, got))
            except Fault as fault:
                faults.append(fault)
        if len(fitting) > 1:
            raise Fault(f"it fits more than one of `{allowed}`; give each a Literal field")
        if not fitting:
            raise faults[0] if len(faults) == 1 else Fault(f"it fits none of `{allowed}`")
        return fitting[0]

    def _convert_to(self, json: Any, option: Option, got: str) -> Any:
        if validator := conversions.validator(option.annotation):
            return _run(validator, json)
        if issubclass(option.kind, enum.Enum):
            for member in option.kind:
                if from_json(to_json(member)) == json:
                    return member
        elif (layout := records.layout_of(option.kind)) and type(json) in (dict, list):
            fields = {}
            for name, key in layout.keys.items():
                with suppress(LookupError, TypeError):
                    fields[name] = json[key]
            for name, inner in fields.items():
                try:
                    fields[name] = validate(inner, option.fields.get(name, ANY))
                except Fault as fault:
                    raise fault.under(name) from None
            try:
                return layout.construct(fields)
            except (TypeError, ValueError) as error:
                raise Fault(str(error)) from None
        raise _misfit(option.kind.__name__, got)

    def _container(self, json: Any, node: Any, allowed: Expected) -> Any:
        is_mapping = isinstance(node, nodes.Entries)
        known, build = (kinds.ENTRIES, self._entries) if is_mapping else (kinds.ITEMS, self._items)
        kind = known[node.kind]
        takers = allowed.takers(kind)
        if len(takers) == 1 and _has_no_rival(allowed):
            return build(json, node, kind, takers[0])
        could_convert, self._may_convert = self._may_convert, False
        try:
            for option in takers:
                with suppress(Fault):
                    return build(json, node, kind, option)
        finally:
            self._may_convert = could_convert
        if allowed.is_any:
            return build(json, node, kind, ANY_OPTION)
        if (
            kind is dict
            and self._is_native
            and self._may_convert
            and (one := _only_record(allowed))
        ):
            return self._construct(json, node, one)
        is_json = kind in (list, tuple, dict)
        alike = takers or [o for o in allowed.options if o.kind in known.values()]
        is_only_one = len(alike) == len(allowed.options) == 1
        if self._may_convert and is_only_one and (is_json or not self._is_strict):
            built = build(json, node, alike[0].kind, alike[0])
            if self._is_strict and len(built) < len(json):
                raise _misfit(allowed, f"{node.kind} with repeated items")
            return built
        return self._convert(json, allowed, node.kind, is_json)

    def _construct(self, json: Any, node: nodes.Entries, option: Option) -> Any:
        """A record from a dict, whose values keep the types that they were sent with."""
        self.has_constructed = True
        layout = records.layout_of(option.kind)
        assert layout is not None
        if layout.is_model and node == _PLAIN_NODES[dict]:
            return validate(json, annotations.expected(option.annotation))
        if layout.is_model:
            return conversions.to_model(option.kind, self._entries(json, node, dict, ANY_OPTION))
        if unknown := json.keys() - layout.keys.keys():
            raise Fault(f"{option.kind.__name__} has no field {min(unknown)!r:.100}")
        allowed = [option.fields.get(name, ANY) for name in json]
        values = self._all(json.values(), node.parts, allowed, json)
        try:
            return layout.construct(dict(zip(json, values, strict=True)))
        except (TypeError, ValueError) as error:
            raise Fault(str(error)) from None

    def _all(
        self, items: Any, parts: tuple[int, ...], allowed: Iterable[Expected], places: Iterable[Any]
    ) -> list[Any]:
        each = itertools.repeat(parts[0]) if len(parts) == 1 else parts
        values = []
        for item, part, fits, place in zip(items, each, allowed, places, strict=False):
            try:
                values.append(self.read(item, part, fits))
            except Fault as fault:
                raise fault.under(place) from None
        if len(values) != len(items):
            raise Fault(f"Expected {len(values)} items, got {len(items)}")
        return values

    def _items(self, json: Any, node: nodes.Items, kind: Any, option: Option) -> Any:
        _check_constraints(option, json)
        inner = option.inner or [ANY]
        if option.is_fixed_tuple:
            if len(inner) != len(json):
                raise Fault(f"Expected {len(inner)} items, got {len(json)}")
            items = self._all(json, node.parts, inner, itertools.count())
        elif _are_plain(json, node.parts, inner[0]):
            items = json
        else:
            items = self._all(json, node.parts, itertools.repeat(inner[0]), itertools.count())
        return deque(items, node.maxlen) if kind is deque else kind(items)

    def _entries(self, json: Any, node: nodes.Entries, kind: Any, option: Option) -> Any:
        _check_constraints(option, json)
        for_keys, for_values = option.entry
        if node.keys != PLAIN:
            keys = self.read(None, node.keys, annotations.list_of(for_keys))
        elif not json or str in for_keys.scalars:
            keys = json
        else:  # JSON writes every key as text
            keys = self._convert(dict.fromkeys(json), annotations.keyed_by(for_keys), "str", True)
        values = json.values()
        if annotations.is_typed_dict(option.kind):
            if missing := option.required_keys - json.keys():
                raise Fault(f"Object missing required field `{min(missing)}`")
            fields = [option.fields.get(key, ANY) for key in keys]
            values = self._all(values, node.parts, fields, json)
        elif not _are_plain(values, node.parts, for_values):
            values = self._all(values, node.parts, itertools.repeat(for_values), json)
        if len(keys) != len(json):
            raise Fault("two of its keys are the same")
        entries = dict(zip(keys, values, strict=True))
        if kind is defaultdict:
            return defaultdict(kinds.FACTORIES[node.factory] if node.factory else None, entries)
        return entries if kind is dict else kind(entries)

    def _class(self, name: str, allowed: Expected) -> Any:
        if (name, allowed) not in self._classes:
            wants_json = self._is_guess and not allowed.options
            if kind := None if wants_json else plans.find_class(name, allowed):
                classes.check(kind)
            if len(allowed.options) > 1:
                others = (o.kind for o in allowed.options if o.kind.__module__ != "builtins")
                self.rivals.update(each.__name__ for each in others if each is not kind)
            self._classes[name, allowed] = kind
        return self._classes[name, allowed]

    def _check_absent(self, name: str, allowed: Expected, bases: Iterable[str] = ()) -> None:
        """For a class that was not found. It may have been renamed, but no other stands in."""
        if self._is_strict:
            raise _misfit(allowed, classes.short(name))
        known_to_differ = {*self._table.rivals, *bases} - {classes.short(name)}
        is_other = any(option.kind.__name__ in known_to_differ for option in allowed.options)
        if self._is_trusted and (allowed.is_any or is_other):
            raise OtherVersion(
                f"it is a {name}, which this process has not loaded or the annotation does not "
                "allow; import that class where the function is defined"
            )

    def _member(self, json: Any, node: nodes.Member, allowed: Expected) -> Any:
        kind = self._class(node.name, allowed)
        if kind is None or not issubclass(kind, enum.Enum):
            kind = _namesake(node.name, allowed) if self._is_trusted else None
        if kind is None:
            self._check_absent(node.name, allowed)
            return self.read(json, node.value, allowed)
        return self._fit(_member(kind, node.label, self.read(json, node.value, ANY)), json, allowed)

    def _subclass(self, json: Any, node: nodes.Subclass, allowed: Expected) -> Any:
        kind = self._class(node.name, allowed)
        if kind is None:
            if self._is_strict or node.attributes:
                self._check_absent(node.name, allowed)
            return self.read(json, node.base, allowed)
        option = next(iter(allowed.takers(kind)), ANY_OPTION)
        is_own = option is ANY_OPTION or option.kind not in _STANDARD
        inner = self.read(json, node.base, ANY if is_own and not option.arguments else allowed)
        value = _as_subclass(kind, inner)
        attributes = self.read(None, node.attributes, ANY)
        return records.attributes_of(kind).fill(value, attributes) if attributes else value

    def _record(self, json: Any, node: nodes.Record, allowed: Expected) -> Any:
        try:
            plan = self._plans[id(node), allowed]
        except KeyError:
            plan = self._plans[id(node), allowed] = self._plan(node, allowed)
        if plan is None:
            return json if allowed.is_any else self._convert(json, allowed, node.name, False)
        self._spend(len(node.parts) * _ATTRIBUTE_BYTES)
        layout, state = plan.layout, {}
        if plan.dropped and not self._is_result:
            versions.check_dropped(json, plan)
        for name, key, part, fits in plan.steps:
            inner = json if key is None else json[key]
            if part != PLAIN or type(inner) not in fits.scalars:
                try:
                    inner = self.read(inner, part, fits)
                except Fault as fault:
                    if part != PLAIN or inner is not None or not layout.defaults_to_none(name):
                        raise fault.under(name) from None
            state[name] = inner
        remade = None
        if plan.remade or plan.derived or plan.defaults:
            anew = functools.partial(validate, json, annotations.expected(layout.kind))
            remade = versions.remake(anew, plan, state) if plan.remade or plan.derived else None
            state |= versions.new_fields(anew, plan, state)
        if isinstance(layout, records.Model):
            return layout.make_model(state, set(plan.fields_set), plan.extras, remade)
        return layout.make(state, remade)

    def _plan(self, node: nodes.Record, allowed: Expected) -> plans.Plan | None:
        """None if the JSON is to be read as input."""
        kind = self._class(node.name, allowed)
        if kind is None and self._is_trusted:
            kind = _namesake(node.name, allowed)
        if kind is not None and (layout := records.layout_of(kind)):
            return plans.make_plan(node, layout, allowed, self._table)
        self._check_absent(node.name, allowed, node.bases)
        layouts = [found for o in allowed.options if (found := records.layout_of(o.kind))]
        if not self._is_trusted or not layouts:
            return None
        if len(layouts) > 1:
            raise OtherVersion(f"it is a {node.name}, which is none of `{allowed}`")
        is_renamed = layouts[0].is_model == bool(node.stamps) and (
            set(layouts[0].fields) == set(node.attributes[: node.fields])
        )
        return plans.make_plan(node, layouts[0], allowed, self._table) if is_renamed else None


_STANDARD = (*kinds.IMMUTABLE_BASES, *kinds.MUTABLE_BASES, Mapping)


def _misfit(allowed: object, got: str) -> Fault:
    return Fault(f"Expected `{allowed}`, got `{got.replace('NoneType', 'null')}`")


def _has_no_rival(allowed: Expected) -> bool:
    """Whether it is one container beside JSON's scalars, as `list[int] | None` is."""
    return not allowed.is_any and len(allowed.options) in (1, len(allowed.scalars) + 1)


def _only_record(allowed: Expected) -> Option | None:
    options = [option for option in allowed.options if option.kind not in allowed.scalars]
    layout = records.layout_of(options[0].kind) if len(options) == 1 else None
    return options[0] if isinstance(layout, records.Model | records.Dataclass) else None


def _namesake(name: str, allowed: Expected) -> Any:
    """The annotation's class of that name, which has moved to another module."""
    found = [o.kind for o in allowed.options if o.kind.__name__ == classes.short(name)]
    return found[0] if len(found) == 1 else None


def _are_plain(items: Iterable[Any], parts: tuple[int, ...], allowed: Expected) -> bool:
    return parts == (PLAIN,) and (allowed.is_any or allowed.scalars.issuperset(map(type, items)))


def _check_constraints(option: Option, json: Any) -> None:
    if option.constrained and (validator := conversions.validator(option.constrained)):
        _run(validator, json)


def _member(kind: Any, label: str | None, value: Any) -> Any:
    """By its name. Only text can stand for a member that has been renamed."""
    members = kind.__members__
    if label in members:
        return members[label]
    if label and issubclass(kind, enum.Flag) and members.keys() >= set(label.split("|")):
        return functools.reduce(operator.or_, map(members.get, label.split("|")))
    with suppress(ValueError):
        if (member := kind(value))._name_ == label or isinstance(value, str):
            return member
    raise OtherVersion(f"{kind.__name__} has no member {label} now")


def _scalar(json: Any, node: nodes.Scalar) -> Any:
    kind = kinds.SCALARS.get(node.kind) or classes.loaded(node.kind)
    if kind is msgspec.UnsetType:
        return msgspec.UNSET
    if node.kind in kinds.SCALARS:
        return float(json) if kind is float else msgspec.convert(json, kind)
    return kind(json) if kind and conversions.is_text(kind) else json


def _moment(json: Any, node: nodes.Moment) -> Any:
    zone: Any = None
    if node.offset is not None:
        zone = timezone(timedelta(seconds=node.offset), *filter(None, [node.zone]))
    elif node.zone is not None:
        zone = ZoneInfo(node.zone)
    return kinds.MOMENTS[node.kind].fromisoformat(json).replace(tzinfo=zone, fold=node.fold)


def _as_subclass(kind: Any, inner: Any) -> Any:
    base: Any = type(inner)
    if not issubclass(kind, base) or base not in (*kinds.IMMUTABLE_BASES, *kinds.MUTABLE_BASES):
        raise Fault(f"{kind.__name__} is not a subclass of {base.__name__}")
    if records.is_native(kind) and base in (str, int, float):  # as NumPy's are
        return kind(inner)
    if base in kinds.IMMUTABLE_BASES:
        return base.__new__(kind, inner)
    value = base.__new__(kind)
    if base is OrderedDict:
        for key, item in inner.items():
            OrderedDict.__setitem__(value, key, item)
    else:
        base.__init__(value, inner)
    return value
