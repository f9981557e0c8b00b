"""Each of these gives back what it is given, and notes it under the id of a step."""

import asyncio
from collections.abc import Awaitable, Iterator, Sequence
from typing import TypeVar

from temporalio.api.common.v1 import Payloads

from perdure.sdk import values
from perdure.sdk.flow import functions, trace

T = TypeVar("T")
D = TypeVar("D")

_SHOWN_BYTES = 400


def _measured(value: object) -> bytes:
    """As the SDK encodes it. A result that it refused, such as NaN, would block the run."""
    encoded = values.add(Payloads(), value, "a value").data or b"null"
    functions.check_size(len(encoded))
    trace.current.get().spend(len(encoded))
    return encoded


def _shown(encoded: bytes) -> str:
    return encoded[:_SHOWN_BYTES].decode(errors="ignore") + "…" * (len(encoded) > _SHOWN_BYTES)


def bounded(value: T) -> T:
    """No variable outgrows a payload, so no loop can double a value without end."""
    _measured(value)
    return value


def note(id: str, value: T) -> T:
    visit = trace.current.get().visit(id)
    visit.value = _shown(_measured(value))
    return value


def items(id: str, listed: list[T]) -> Iterator[T]:
    for value in functions.a_list(listed):
        yield note(id, value)


async def wait(id: str, awaitable: Awaitable[T]) -> T:
    visit = trace.current.get().visit(id)
    visit.open += 1
    visit.state, visit.value = "waiting", ""
    try:
        value = await awaitable
        visit.state, visit.value = "done", "" if value is None else _shown(_measured(value))
    except asyncio.CancelledError:
        visit.state = "cancelled"
        raise
    except Exception as error:
        visit.state, visit.value = "failed", _headline(error)
        raise
    finally:
        visit.open -= 1
    return value


def handle(id: str, caught: Exception, only: Sequence[str] = ()) -> dict[str, str]:
    """The error as a value. If it is of none of the types in `only`, it is raised again."""
    error = trace.describe(caught)
    if only and error["type"] not in only:
        raise caught
    visits = trace.current.get().visits
    visit = visits.setdefault(id, trace.Visit(count=1))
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
