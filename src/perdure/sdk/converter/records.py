"""The kinds of record: how to take one's attributes, and put them back with no constructor."""

import dataclasses
import functools
import json
import types
import zlib
from collections.abc import Callable, Collection, Iterable
from typing import Any

import msgspec

from perdure.sdk.converter import conversions

_HEAP_TYPE = 1 << 9  # the flag of a class that a `class` statement made
_CACHED_HASH = "_attrs_cached_hash"


class Layout:
    """Of any class whose instances keep their state in a `__dict__` or in slots."""

    is_model = False
    keeps_unknown_fields = rejects_unknown_fields = False
    stamps: tuple[int, ...] = ()
    private: Collection[str] = ()

    def __init__(self, kind: Any) -> None:
        self.kind = kind
        self.bases = tuple(
            base.__name__ for base in kind.__mro__[1:] if base.__module__ not in _LIBRARIES
        )
        members = {n: m for base in reversed(kind.__mro__) for n, m in vars(base).items()}
        self._slots = {
            name: member
            for name, member in members.items()
            if isinstance(member, types.MemberDescriptorType)
            and member.__objclass__.__flags__ & _HEAP_TYPE
            and not _is_dunder(name)
        }
        self._caches = {n for n, m in members.items() if isinstance(m, functools.cached_property)}
        self._allocate = native_base(kind).__new__
        self.keys: dict[str, str | int | None] = {}  # where each field is in the JSON
        self.defaults: dict[str, Callable[[], Any]] = {}
        self.aliases: dict[Any, str] = {}  # other names that a field answers to
        self._constants: dict[str, Any] = {}
        self.has_hook = hasattr(kind, "__post_init__") or hasattr(kind, "__attrs_post_init__")
        self._read_fields()
        self.plain_defaults = json.dumps(self._constants, separators=(",", ":"))
        self.fields = tuple(self.keys)

    def _read_fields(self) -> None:
        pass

    def state(self, value: Any) -> dict[str, Any]:
        """Its attributes, which must not be changed."""
        state: dict[str, Any] = getattr(value, "__dict__", {})
        if self._slots:
            slots = {n: getattr(value, n) for n in self._slots if hasattr(value, n)}
            state = slots | state | ({_CACHED_HASH: None} if _CACHED_HASH in slots else {})
        if len(state) > len(self.fields):
            return {n: v for n, v in state.items() if n not in self._caches and not _is_dunder(n)}
        return state

    def others(self, state: dict[str, Any]) -> Iterable[str]:
        """Names all the attributes that are not fields, and perhaps some that are."""
        return state | dict.fromkeys(self.private)

    def defaults_to_none(self, name: str) -> bool:
        return name in self.defaults and self.defaults[name]() is None

    def make(self, state: dict[str, Any], remade: Any) -> Any:
        """`remade` is an instance to fill, if validation has made one."""
        return self.fill(self._allocate(self.kind) if remade is None else remade, state)

    def fill(self, value: Any, state: dict[str, Any]) -> Any:
        own = getattr(value, "__dict__", {})
        if not self._slots:
            own.update(state)
            return value
        for name, part in state.items():
            if name in self._slots:
                self._slots[name].__set__(value, part)
            else:
                own[name] = part
        return value

    def construct(self, fields: dict[str, Any]) -> Any:
        """As its user would, so that its checks run."""
        return self.kind(**fields)

    def _add(self, name: str, key: Any, default: Any, factory: Any, missing: Any) -> None:
        self.keys[name] = key
        if factory is not missing:
            self.defaults[name] = factory
        elif default is not missing:
            self.defaults[name] = lambda: default
        usual = factory() if factory is list or factory is dict else default
        if usual is None or type(usual) in (bool, int, float, str) or factory in (list, dict):
            self._constants[name] = usual


class Dataclass(Layout):
    def _read_fields(self) -> None:
        for field in dataclasses.fields(self.kind):
            # The default of a pydantic dataclass can be a Field(), which only validation reads.
            is_field = type(field.default).__name__ == "FieldInfo"
            default = dataclasses.MISSING if is_field else field.default
            self._add(field.name, field.name, default, field.default_factory, dataclasses.MISSING)

    def construct(self, fields: dict[str, Any]) -> Any:
        declared = self.kind.__dataclass_fields__
        return self.kind(**{name: part for name, part in fields.items() if declared[name].init})


class Attrs(Layout):
    def _read_fields(self) -> None:
        from attr import NOTHING  # there is such a class, so it is installed

        for field in self.kind.__attrs_attrs__:
            if field.converter or getattr(field.default, "takes_self", False):
                self.keys[field.name] = field.name  # only the constructor knows its default
            else:
                factory = getattr(field.default, "factory", NOTHING)
                self._add(field.name, field.name, field.default, factory, NOTHING)


class NamedTuple(Layout):
    def _read_fields(self) -> None:
        for index, name in enumerate(self.kind._fields):
            self._add(name, index, self.kind._field_defaults.get(name, self), self, self)

    def state(self, value: Any) -> dict[str, Any]:
        return dict(zip(self.fields, value, strict=True)) | getattr(value, "__dict__", {})

    def make(self, state: dict[str, Any], remade: Any) -> Any:
        items = [state.pop(name) for name in self.fields]
        return self.fill(tuple.__new__(self.kind, items), state)


class Struct(Layout):
    def _read_fields(self) -> None:
        config = self.kind.__struct_config__
        self.rejects_unknown_fields = config.forbid_unknown_fields
        # Not msgspec.structs.fields(), which needs every annotation to resolve.
        names, missing = self.kind.__struct_fields__, msgspec.NODEFAULT
        defaults = dict(zip(names[::-1], self.kind.__struct_defaults__[::-1], strict=False))
        self.aliases = dict(zip(self.kind.__struct_encode_fields__, names, strict=True))
        for index, (key, name) in enumerate(self.aliases.items(), config.tag is not None):
            default = defaults.get(name, missing)
            factory = default.factory if type(default).__name__ == "Factory" else missing
            self._add(name, index if config.array_like else key, default, factory, missing)

    @functools.cached_property
    def _unchecked(self) -> Any:
        """A struct can be made only by its constructor, so a twin class skips `__post_init__`."""
        body = {"__post_init__": lambda _: None}
        return msgspec.defstruct("Unchecked", [], bases=(self.kind,), namespace=body)

    def make(self, state: dict[str, Any], remade: Any) -> Any:
        fields = {name: state.pop(name) for name in self.fields}
        if not hasattr(self.kind, "__post_init__"):
            return self.fill(self.kind(**fields), state)
        value = self._unchecked(**fields)
        vars(object)["__class__"].__set__(value, self.kind)
        return self.fill(value, state)


class Model(Layout):
    """Pydantic's."""

    is_model = True

    def _read_fields(self) -> None:
        by_alias = conversions.reads_its_aliases(self.kind)
        fields = self.kind.model_fields
        for name, field in fields.items():
            key = (by_alias and field.serialization_alias) or name
            self.keys[name] = None if self.kind.__pydantic_root_model__ else key
            aliases = getattr(field.validation_alias, "choices", [field.validation_alias])
            self.aliases |= {alias: name for alias in aliases if isinstance(alias, str)}
            needs_others = getattr(field, "default_factory_takes_validated_data", False)
            is_validated = field.validate_default or self.kind.model_config.get("validate_default")
            if not (field.is_required() or needs_others or is_validated):
                self.defaults[name] = functools.partial(
                    field.get_default, call_default_factory=True
                )
        self.stamps = tuple(zlib.crc32(repr(f.annotation).encode()) >> 12 for f in fields.values())
        self.private = self.kind.__private_attributes__
        self.has_hook = bool(
            self.kind.__pydantic_post_init__ or self.kind.__pydantic_decorators__.model_validators
        )
        for name, private in self.kind.__private_attributes__.items():
            if private.default_factory or type(private.default).__name__ != "PydanticUndefinedType":
                self.defaults[name] = private.default_factory or private.get_default
        self.keeps_unknown_fields = self.kind.model_config.get("extra") == "allow"
        self.rejects_unknown_fields = self.kind.model_config.get("extra") == "forbid"

    def state(self, value: Any) -> dict[str, Any]:
        state = super().state(value)
        if self.private or value.__pydantic_extra__:
            return state | (value.__pydantic_private__ or {}) | (value.__pydantic_extra__ or {})
        return state

    def make_model(
        self, state: dict[str, Any], fields_set: set[str], extras: list[str], remade: Any
    ) -> Any:
        value = self._allocate(self.kind) if remade is None else remade
        extra = {name: state.pop(name) for name in extras}
        private = {name: state.pop(name) for name in self.private if name in state}
        fields = {name: state.pop(name) for name in self.fields if name in state}
        for name, part in (
            ("__dict__", fields | state),
            ("__pydantic_fields_set__", fields_set),
            ("__pydantic_extra__", extra if self.keeps_unknown_fields else None),
            ("__pydantic_private__", private if self.kind.__pydantic_post_init__ else None),
        ):
            object.__setattr__(value, name, part)
        return value


_LIBRARIES = ("builtins", "typing", "abc", "pydantic.main", "msgspec", "msgspec._core")


def _is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def is_native(kind: type) -> bool:
    return not kind.__flags__ & _HEAP_TYPE


def native_base(kind: type) -> Any:
    return next(filter(is_native, kind.__mro__))


def _layout_of(kind: type) -> Layout | None:
    """None if the class is not a record."""
    if conversions.is_model(kind):
        return Model(kind)
    if issubclass(kind, msgspec.Struct):
        return Struct(kind)
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return NamedTuple(kind)
    if issubclass(kind, dict | list | tuple | set | frozenset | str | int | float | bytes):
        return None
    if dataclasses.is_dataclass(kind):
        return Dataclass(kind)
    return Attrs(kind) if hasattr(kind, "__attrs_attrs__") else None


layout_of: Callable[[type], Layout | None] = functools.lru_cache(maxsize=4096)(_layout_of)
attributes_of: Callable[[type], Layout] = functools.lru_cache(maxsize=1024)(Layout)
