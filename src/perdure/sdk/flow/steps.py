"""What steps are wrapped in. Each gives back what it is given, once it is checked and noted."""

import asyncio
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Generic, TypeVar

from perdure.core.limits import PAYLOAD_BYTES
from perdure.flows import fields
from perdure.sdk.converter import values
from perdure.sdk.flow import functions, trace
from perdure.sdk.flow.budget import refuse
from perdure.sdk.workflow import progress
from perdure.sdk.workflow.run import current_run

T = TypeVar("T")
D = TypeVar("D")

_SHOWN_BYTES = 400


def _measured(value: object) -> bytes:
    """As the SDK encodes it. A result that it refused, such as NaN, would block the run."""
    if isinstance(value, str):
        functions.check_size(len(value))
    encoded = values.as_json(value, "a value").data or b"null"
    functions.check_size(len(encoded))
    trace.current.get().budget.keep(len(encoded))
    return encoded


def _shown(encoded: bytes) -> str:
    return encoded[:_SHOWN_BYTES].decode(errors="ignore") + "…" * (len(encoded) > _SHOWN_BYTES)


def bounded(value: T) -> T:
    """No variable outgrows a payload, so no loop can double a value without end."""
    _measured(value)
    return value


def note(id: str, value: T) -> T:
    trace.current.get().visit(id)
    return show(id, value)


def show(id: str, value: T) -> T:
    """As `note`, for a step that is counted elsewhere."""
    trace.current.get().of(id).value = _shown(_measured(value))
    return value


def items(id: str, listed: list[T]) -> Iterator[T]:
    """Within a `loop`."""
    counts = progress.begin(current_run("items()"), id, len(listed := functions.a_list(listed)))
    for value in listed:
        yield note(id, value)
        counts.count()


def again(id: str, condition: T) -> T:
    """A While's condition, which is one more pass if it holds."""
    if condition:
        trace.current.get().visit(id)
    return bounded(condition)


class Collected(Generic[T]):
    """What a loop keeps of its passes. It is refused as soon as it is too large."""

    def __init__(self) -> None:
        self._by_place: dict[int, T] = {}
        self._size = 1

    def add(self, value: T, place: int | None = None) -> None:
        self._size += len(_measured(value)) + 1
        if self._size > PAYLOAD_BYTES:
            refuse(functions.too_large(self._size))
        self._by_place[len(self._by_place) if place is None else place] = value

    def values(self) -> list[T]:
        return [self._by_place[place] for place in range(len(self._by_place))]


def checked(value: T, schema: fields.Schema) -> T:
    """An argument, of whose fields the activity would drop none that may be misspelt."""
    if why := fields.find_unknown(functions.searched(value), schema, allows_surplus=True):
        raise ValueError(f"the argument's type {why}")
    return value


def call(started: T) -> T:
    """A call, whose arguments have been worked out."""
    trace.current.get().budget.keep(0)
    return started


@contextmanager
def _open(visit: trace.Visit) -> Iterator[None]:
    visit.open += 1
    visit.state, visit.value = "waiting", ""
    try:
        yield
        visit.state = "done"
    except asyncio.CancelledError:
        visit.state = "cancelled"
        raise
    except Exception as error:
        visit.state, visit.value = "failed", _headline(error)
        raise
    finally:
        visit.open -= 1


@contextmanager
def loop(id: str) -> Iterator[None]:
    """Around a loop, whose passes count themselves."""
    with _open(trace.current.get().of(id)), progress.scope():
        yield


def block(id: str) -> AbstractContextManager[None]:
    """Around the steps of a Try."""
    visit = trace.current.get().of(id)
    visit.count += 1
    return _open(visit)


async def wait(id: str, awaitable: Awaitable[T]) -> T:
    with _open(trace.current.get().visit(id)):
        value = await awaitable
        return value if value is None else show(id, trace.plain(value))


def handle(id: str, caught: Exception, only: Sequence[str] = ()) -> dict[str, str]:
    """The error as a value. If it is of none of the types in `only`, it is raised again."""
    error = trace.describe(caught)
    if only and error["type"] not in only:
        raise caught
    trace.current.get().budget.built = 0  # by an expression that failed
    visit = trace.current.get().of(id)
    visit.state, visit.value = "handled", _headline(caught)
    return error


def or_default(id: str, call: Awaitable[T], default: D) -> "asyncio.Future[T | D]":
    async def outcome() -> T | D:
        try:
            return await call
        except trace.CALL_FAILURES as error:
            handle(id, error)
            return bounded(default)

    return asyncio.ensure_future(outcome())


def _headline(error: Exception) -> str:
    return "{type}: {message}".format(**trace.describe(error))[:_SHOWN_BYTES]
