"""Values and arguments, from the caller to the function and back."""

import collections
import enum
import functools
import sys
import threading
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypedDict

import msgspec
import pydantic
import pytest
from temporalio.api.common.v1 import ActivityType

import perdure
from perdure import BadValue, Worker
from tests.sdk.support import run


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Tree:
    price: Decimal
    seed: bytes
    children: "list[Tree]"


class Order(pydantic.BaseModel):
    placed_at: datetime = pydantic.Field(alias="placedAt")
    weight: float | None = None


class Renamed(pydantic.BaseModel):
    count: int = pydantic.Field(0, serialization_alias="Count")


class Outer(pydantic.BaseModel):
    inner: list[Renamed]


class Login(pydantic.BaseModel):
    password: pydantic.SecretStr


class Row(TypedDict):
    day: date


class Point(NamedTuple):
    x: Decimal


class Cat(msgspec.Struct, tag=True):
    pass


class Dog(msgspec.Struct, tag=True):
    pass


class Opaque:
    pass


class Safe(str):
    pass


NOON = datetime(2026, 1, 2, 12, 0, 0, 7, UTC)


def echo_of(annotation):
    async def echo(value: annotation) -> annotation:
        return value

    return perdure.activity(echo)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (None, None),
        (int | None, None),
        (int, 2**80),
        (str, "naïve \0 null 🌊"),
        (list[str], ["**********"]),
        (bytes, b"\xff\0"),
        (bytes | None, b""),
        (Decimal, Decimal("0.10")),
        (datetime, NOON),
        (timedelta, timedelta(days=1, microseconds=1)),
        (uuid.UUID, uuid.UUID(int=7)),
        (Path, Path("a/b")),
        (Colour, Colour.RED),
        (Literal["a"], "a"),
        (tuple[int, str], (1, "a")),
        (Point, Point(Decimal(1))),
        (Cat | Dog, Dog()),
        (int | str, "1"),
        (set[int], {1, 2}),
        (dict[int, Row], {1: {"day": date(2026, 1, 2)}}),
        (Tree, Tree(Decimal(1), b"\xff", [Tree(Decimal(2), b"", [])])),
        (list[Order], [Order(placedAt=NOON)]),
        (Outer, Outer(inner=[Renamed(count=3)])),
        (collections.Counter[int], collections.Counter([1, 1])),
        (collections.OrderedDict[str, date], collections.OrderedDict(a=NOON.date())),
        (collections.defaultdict[str, int], collections.defaultdict(int, a=1)),
        (collections.deque[Colour], collections.deque([Colour.RED])),
        (Iterable[Colour], [Colour.RED]),
        (ActivityType, ActivityType(name="a protobuf message")),
        (ActivityType | None, ActivityType(name="an optional one")),
        (object, {"a": [1.5, None]}),
    ],
    ids=lambda value: str(value)[:20].replace("\0", ""),
)
async def test_a_value_comes_back_as_it_went(embedded, annotation, value):
    result = await run(embedded, echo_of(annotation), value)
    assert (type(result), result) == (type(value), value)


async def test_a_subclass_of_str_travels_as_a_str(embedded):
    assert await run(embedded, echo_of(list[str]), [Safe("a")]) == ["a"]


@pytest.mark.parametrize(
    ("annotation", "value", "message"),
    [
        (int, "1", "Expected `int`, got `str`"),
        (int, None, "got `null`"),
        (int, ActivityType(), "Expected `int`"),
        (str, b"a", "got `bytes`"),
        (bytes, "abcd", "Expected `bytes`, got `str`"),
        (list[Tree], [{"price": "1"}], "missing .*required .*'seed'"),
        (Order, {}, "placedAt"),
        (list[Login], [Login(password="hunter2")], "SecretStr is not sent"),
        (Any, Opaque(), "Opaque cannot be sent"),
        (list[Opaque], [], "Opaque cannot be decoded"),
    ],
)
async def test_a_bad_value_fails_at_the_call(embedded, annotation, value, message):
    with pytest.raises(BadValue, match=f"(?s)argument 'value' of echo.*{message}"):
        await embedded.start(echo_of(annotation), value)
    assert await embedded.count() == 0


async def test_a_models_error_does_not_quote_the_value(embedded):
    with pytest.raises(BadValue, match=r"Renamed\.count") as caught:
        await embedded.start(echo_of(Renamed), {"count": "private"})
    assert "private" not in str(caught.value)


async def test_an_unsupported_result_is_refused_before_the_work(embedded):
    @perdure.activity
    def make() -> dict[str, Opaque]: ...

    with pytest.raises(BadValue, match=r"the result of make.*Opaque"):
        await embedded.start(make)


async def test_an_annotation_that_cannot_be_read_is_named(embedded):
    @perdure.activity
    def take(value: "Missing") -> None: ...  # noqa: F821

    with pytest.raises(BadValue, match=r"take.*'Missing'"):
        await embedded.start(take, 1)


@pytest.mark.parametrize("result", [Opaque(), [threading.Lock()]], ids=type)
async def test_a_result_that_cannot_be_sent_is_not_retried(embedded, result):
    with pytest.raises(perdure.Failed, match="the result of make") as caught:
        await run(embedded, perdure.activity(lambda: result, name="make"))
    assert (caught.value.type, caught.value.attempts) == ("BadValue", 1)


@perdure.activity
def greet(name: str, /, greeting: str = "Hi", *, mark: str = "!") -> str:
    return f"{greeting} {name}{mark}"


@perdure.activity
async def total(first: int, *more: Decimal) -> Decimal:
    return first + sum(more, Decimal())


async def test_arguments_bind_as_in_python(embedded):
    async with Worker(embedded, [greet, total]):
        assert await embedded.run(greet, "Al") == "Hi Al!"
        assert await embedded.run(greet, "Al", mark="?") == "Hi Al?"
        assert await embedded.run(greet, "Al", mark=".", greeting="Bye") == "Bye Al."
        assert await embedded.run(total, first=1) == 1
        assert await embedded.run(total, 1, Decimal("0.5"), Decimal(2)) == Decimal("3.5")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda client: client.run(greet), "greet.*missing.*'name'"),
        (lambda client: client.run(greet, "a", "b", "c"), "too many"),
        (lambda client: client.run(greet, "a", id="b"), "unexpected keyword argument 'id'"),
        (lambda client: client.run(total(1)), r"not run\(f\(x\)\)"),
        (lambda client: client.start("greet"), r"perdure.remote\('greet'\)"),
        (lambda client: client.start(echo_of), "put @perdure.activity.* on echo_of"),
        (lambda _: greet.options(hartbeat=1), "did you mean 'heartbeat'"),
        (lambda _: greet.options(heartbeat="5s"), "seconds or a timedelta"),
        (lambda _: greet.options(heartbeat=float("nan")), "more than zero"),
        (lambda _: greet.options(delay=-1), "cannot be negative"),
        (lambda _: greet.options(retry=3), r"Retry\(max_attempts=3\)"),
        (lambda _: greet.options(id=7), "id must be a str"),
        (lambda _: perdure.Retry(max_attempts=0), "None for no limit"),
        (lambda _: perdure.activity("name"), "Options are keywords"),
        (lambda _: perdure.activity(lambda **named: None), r"\*\*kwargs"),
        (lambda _: perdure.activity(lambda: (yield)), "generator"),
        (lambda _: perdure.connect("localhost:1"), "write grpc://localhost:1"),
        (lambda client: Worker(client, greet), r"\[f\], not f"),
        (lambda client: Worker(client, [echo_of]), "echo_of is not"),
        (lambda client: Worker(client, [echo_of(int), echo_of(str)]), "two .* named 'echo'"),
        (lambda client: Worker(client, [Shop]), "give the Worker an instance"),
        (lambda client: Worker(client, [greet], concurrency=0), "concurrency"),
        (lambda client: Worker(client, [echo_of(int).options(executor="process")]), "top level"),
    ],
)
async def test_a_usual_mistake_is_explained(embedded, call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        await call(embedded)


async def test_wrong_arguments_from_elsewhere_fail_once(embedded):
    async with Worker(embedded, [greet]):
        for arguments, message in [((), "with 0 arguments"), ((7,), "argument 'name'")]:
            with pytest.raises(perdure.Failed, match=message) as caught:
                await embedded.run(perdure.remote("greet"), *arguments)
            assert caught.value.attempts == 1


class Shop:
    def __init__(self, tax):
        self.tax = tax

    @perdure.activity
    async def price(self, net: int) -> int:
        return net + self.tax


async def test_a_method_runs_on_the_workers_instance(embedded):
    async with Worker(embedded, [Shop(tax=2)]):
        assert await embedded.run(Shop.price, 10) == 12
        assert await embedded.run(Shop(tax=50).price, net=10) == 12
    assert await Shop(tax=50).price(10) == 60


async def test_a_plain_decorator_may_wrap_an_async_function(embedded):
    async def halve(number: Decimal) -> Decimal:
        return number / 2

    wrapped = functools.wraps(halve)(lambda *args: halve(*args))
    assert await run(embedded, perdure.activity(wrapped), Decimal(3)) == Decimal("1.5")


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are lazy from Python 3.14")
async def test_an_annotation_may_name_a_class_that_is_defined_later(embedded):
    @perdure.activity
    def echo(value: Later) -> Later:  # noqa: F821
        return value

    @dataclass
    class Later:
        count: int

    assert await run(embedded, echo, Later(1)) == Later(1)
