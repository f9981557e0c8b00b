"""The table of methods, by the type of their request."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from perdure.core import limits
from perdure.core.errors import Unimplemented
from perdure.engine import Operation, Read

Method = Callable[[Any], Operation | Read]
M = TypeVar("M", bound=Method)

METHODS: dict[type, Method] = {}
# Whether the request that is being planned came from Perdure's own SDK.
is_native: ContextVar[bool] = ContextVar("is_native", default=False)


def value_limit() -> int:
    """The most bytes that the request's input or result may have."""
    return limits.LARGE_PAYLOAD_BYTES if is_native.get() else limits.PAYLOAD_BYTES


def serves(*requests: type) -> Callable[[M], M]:
    def register(method: M) -> M:
        METHODS.update(dict.fromkeys(requests, method))
        return method

    return register


def plan(request: Any) -> Operation | Read:
    """Check the request. This runs on the caller's thread, outside any transaction."""
    method = METHODS.get(type(request))
    if method is None:
        name = type(request).__name__.removesuffix("Request")
        raise Unimplemented(f"Perdure does not implement {name}")
    return method(request)
