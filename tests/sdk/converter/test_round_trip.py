"""A value arrives as it was sent, or is refused at the call."""

import collections
import dataclasses
import enum
import json
import math
import random
import typing
import uuid
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import attrs
import msgspec
import pydantic
import pytest
from temporalio.api.common.v1 import Payloads

import perdure
from perdure.sdk.converter import values
from tests.sdk.converter.test_values import echo_of
from tests.sdk.support import run


class Level(enum.IntEnum):
    LOW = 1


SCALARS = {
    type(None): [None],
    bool: [True, False],
    int: [0, 1, -(2**70)],
    float: [1.0, -0.0, 1e300, math.inf, -math.inf, math.nan],
    str: ["", "1", "NaN", "YWJj", "2026-01-02", "é🌊"],
    bytes: [b"", b"abc", b"\xff"],
    Decimal: [Decimal("1.10")],
    uuid.UUID: [uuid.UUID(int=1)],
    date: [date(2026, 1, 2)],
    timedelta: [timedelta(days=-1, microseconds=1)],
    Level: [Level.LOW],
    datetime: [
        datetime(2026, 1, 2),
        datetime(2026, 1, 2, tzinfo=timezone(timedelta(hours=2))),
        datetime(2026, 11, 1, 1, 30, fold=1, tzinfo=ZoneInfo("America/New_York")),
    ],
}


def record_type(chance, name, fields):
    """The class, and what makes an instance from its fields."""
    pairs = list(fields.items())
    match chance.randrange(6):
        case 0:
            kind = dataclasses.make_dataclass(name, pairs, slots=chance.random() < 0.5)
        case 1:
            kind = msgspec.defstruct(name, pairs, rename="upper")
        case 2:
            kind = typing.NamedTuple(name, pairs)
        case 3:
            kind = attrs.make_class(name, {n: attrs.field(type=t) for n, t in pairs})
        case 4:
            kind = typing.TypedDict(name, fields)
        case _:
            optional = {n: (Any, pydantic.Field(None, exclude=n == "b")) for n in fields}
            kind = pydantic.create_model(name, **optional)
            return kind, lambda **given: kind(**dict(list(given.items())[: chance.randrange(3)]))
    return kind, kind


def generate(chance, depth):
    """An annotation, and a function that draws values of it."""
    if not depth or chance.random() < 0.2:
        kind = chance.choice(list(SCALARS))
        return kind, lambda: chance.choice(SCALARS[kind])
    (one, draw), (other, draw_other) = generate(chance, depth - 1), generate(chance, depth - 1)
    key = chance.choice([str, int, date, Level])
    draw_key = lambda: chance.choice(SCALARS[key])  # noqa: E731
    some = lambda: range(chance.randrange(3))  # noqa: E731
    match chance.randrange(9):
        case 0:
            return list[one], lambda: [draw() for _ in some()]
        case 1:
            return tuple[one, other], lambda: (draw(), draw_other())
        case 2:
            return dict[key, one], lambda: {draw_key(): draw() for _ in some()}
        case 3:
            return frozenset[key], lambda: frozenset(draw_key() for _ in some())
        case 4:
            return typing.Union[one, other], lambda: chance.choice([draw, draw_other])()  # noqa: UP007
        case 5:
            return Any, draw
        case 6:
            return collections.deque[one], lambda: collections.deque([draw()], maxlen=3)
    kind, make = record_type(chance, f"Record{chance.getrandbits(40)}", {"a": one, "b": other})
    return kind, lambda: make(a=draw(), b=draw_other())


def shape(value):
    """Tells apart what `==` does not: 1 and 1.0, unset fields, time zones."""
    if isinstance(value, pydantic.BaseModel):
        parts = [vars(value), value.model_fields_set, value.model_extra, value.__pydantic_private__]
    elif isinstance(value, dict):
        parts = list(value.items())
    elif isinstance(value, list | tuple | collections.deque):
        parts = [*value, getattr(value, "maxlen", None)]
    elif isinstance(value, set | frozenset):
        parts = sorted(value)
    elif hasattr(type(value), "__match_args__"):
        parts = [getattr(value, name) for name in type(value).__match_args__]
    else:
        return type(value), repr(value)
    return type(value), [shape(part) for part in parts]


def refuse_constant(name):
    raise AssertionError(f"{name} is not JSON")


@pytest.mark.parametrize("seed", range(10))
def test_generated_values_arrive_whole_as_json_that_any_language_reads(seed):
    chance = random.Random(seed)
    for _ in range(150):
        annotation, draw = generate(chance, 3)
        sender, receiver = (values.Converter(annotation, "it", "function") for _ in range(2))
        for value in (draw(), draw(), draw()):
            [payload] = Payloads.FromString(sender.encode(value).SerializeToString()).payloads
            assert shape(receiver.decode(payload)) == shape(value), annotation
            if payload.metadata["encoding"] == b"json/plain":
                json.loads(payload.data, parse_constant=refuse_constant)


@dataclasses.dataclass
class Deposit:
    cents: int

    def __post_init__(self):
        self.cents *= 100


@dataclasses.dataclass
class Withdrawal:
    cents: int


@dataclasses.dataclass
class Refund(Withdrawal):
    why: str


class Patch(pydantic.BaseModel, extra="allow"):
    name: str | None = None
    token: str = pydantic.Field("", exclude=True)
    cents: int = 0
    _seen: int = 0

    @pydantic.field_validator("cents")
    @classmethod
    def from_euros(cls, euros):
        return euros * 100


def patch():
    made = Patch(token="t", cents=3, more=(1, 2))
    made._seen = 2
    return made


TRICKY = [
    (Deposit | Withdrawal, Withdrawal(3)),
    (Deposit, Deposit(3)),
    (Withdrawal, Refund(3, "broken")),
    (Patch, patch()),
    (Any, {1: b"abc", 2: ["YWJj", math.inf]}),
    (Any, [Deposit(3), datetime(2026, 1, 2, tzinfo=UTC)]),
]


@pytest.mark.parametrize(("annotation", "value"), TRICKY)
async def test_every_path_carries_a_value(embedded, annotation, value):
    signal = perdure.Signal[annotation]("signal")
    update = perdure.Update[annotation, annotation]("update")
    query = perdure.Query[annotation]("query")
    echo, seen = echo_of(annotation), []

    @perdure.activity(retry=perdure.Retry(initial=0.001))
    def fails() -> None:
        context = perdure.context()
        if context.info.attempt == 1:
            context.heartbeat(value)
            raise ConnectionError
        seen.append(context.heartbeat_details(annotation))
        raise perdure.Fail("no", retry=False, details=value)

    @perdure.workflow
    async def relay(first: annotation) -> annotation:
        update.handle(lambda given: given)
        query.handle(lambda: first)
        signalled = await signal.receive()
        return await perdure.run(echo.options(local=True), await perdure.run(echo, signalled))

    async with perdure.Worker(embedded, [echo, fails, relay]):
        handle = await embedded.start(relay, value)
        seen += [await handle.update(update, value), await handle.query(query)]
        await handle.signal(signal, value)
        seen.append(await handle)
        with pytest.raises(perdure.Failed) as caught:
            await embedded.run(fails)
    assert list(map(shape, [*seen, caught.value.details])) == [shape(value)] * 5


async def test_keys_that_json_would_merge_are_refused_with_their_path(embedded):
    with pytest.raises(perdure.BadValue, match=r"same in JSON.*\$\.rows\[1\]"):
        await embedded.start(echo_of(Any), {"rows": [{}, {1: "a", "1": "b"}]})


async def test_a_caller_that_names_no_class_gets_json_for_a_record(embedded):
    async with perdure.Worker(embedded, [echo_of(Any)]):
        assert await embedded.run(perdure.remote("echo"), {1: Withdrawal(3)}) == {1: {"cents": 3}}


async def test_a_dict_for_a_record_is_input_and_is_validated(embedded):
    assert (await run(embedded, echo_of(Patch), {"cents": 3})).cents == 300


def transfer_with(parameters):
    """The function as two deploys have it."""

    def first(source: str, target: str, note: str = "old"):
        return [source, target, note]

    def reordered(note: str = "new", *, target: str, source: str):
        return [source, target, note]

    def renamed(payer: str, target: str):
        return [payer, target]

    return perdure.activity(locals()[parameters], name="transfer")


async def test_arguments_are_bound_by_name_across_a_deploy(embedded):
    queued = await embedded.start(transfer_with("first"), "a", "b")
    async with perdure.Worker(embedded, [transfer_with("reordered")]):
        assert await queued == ["a", "b", "new"]
        by_name = perdure.remote("transfer", parameters=["target", "source"])
        assert await embedded.run(by_name, "b", "a") == ["a", "b", "new"]


async def test_a_call_that_names_a_parameter_which_has_gone_says_so(embedded):
    once = transfer_with("first").options(retry=perdure.Retry(max_attempts=1))
    queued = await embedded.start(once, "a", "b")
    async with perdure.Worker(embedded, [transfer_with("renamed")]):
        with pytest.raises(perdure.Failed, match="no parameter for source"):
            await queued
