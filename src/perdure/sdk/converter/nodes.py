"""The table that rides beside a value's JSON. Histories store it, so it may only be added to.

A part is a number: one of the constants below, or the place of a node in the table, from 1.
"""

import msgspec

PLAIN = 0  # the JSON is the value
ABSENT = -1  # a field that the record has no value for
REMADE = -2  # an attribute that only validating the record's JSON can make, such as a lock


class _Node(msgspec.Struct, frozen=True, array_like=True, tag=str.lower, gc=False):
    pass


class Scalar(_Node, frozen=True):
    kind: str


class Moment(_Node, frozen=True):
    """A datetime or a time."""

    kind: str
    offset: float | None  # in seconds, if it is fixed
    zone: str | None  # an offset's label, or else a key of the time zone database
    fold: int


class Items(_Node, frozen=True):
    kind: str
    parts: tuple[int, ...]  # one for each item, or one for all
    maxlen: int | None = None


class Entries(_Node, frozen=True):
    kind: str
    parts: tuple[int, ...]  # one for each value, or one for all
    keys: int = PLAIN  # an inline list, unless all are str
    factory: str | None = None


class Member(_Node, frozen=True):
    """Of an enum."""

    name: str
    value: int
    label: str | None = None  # the member's name, since auto() renumbers when one is inserted


class Record(_Node, frozen=True):
    name: str
    bases: tuple[str, ...]
    fields: int  # how many of the attributes, from the first, the class declares
    attributes: tuple[str, ...]
    parts: tuple[int, ...]
    # Where each is in the JSON, if not under its own name. None is the whole of it.
    keys: tuple[str | int | None, ...] = ()
    # These are a pydantic model's.
    stamps: tuple[int, ...] = ()  # a checksum of each field's annotation
    fields_set: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    defaults: str = "{}"  # JSON: those of its fields' defaults that are plain; not for a model


class Subclass(_Node, frozen=True):
    """Of a built-in type."""

    name: str
    base: int
    attributes: int  # an inline dict, if it has any


class Inline(_Node, frozen=True):
    """A part that the JSON leaves out, or shows in another form."""

    json: str
    part: int


Node = Scalar | Moment | Items | Entries | Member | Record | Subclass | Inline


class Table(msgspec.Struct, array_like=True):
    root: int
    nodes: list[Node]
    is_checked: bool = False  # the sender has read it back by the function's own annotation
    rivals: tuple[str, ...] = ()  # the classes among which that annotation offered a choice


encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(Table).decode
