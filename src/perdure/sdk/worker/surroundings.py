"""What a worker puts around each attempt, local ones too."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from temporalio.api.common.v1 import Header

from perdure.sdk.activity_context import Context
from perdure.sdk.definitions.carrying import Carry
from perdure.sdk.definitions.functions import Function
from perdure.sdk.worker import middleware
from perdure.sdk.worker.middleware import Call, Middleware

T = TypeVar("T")


@dataclass(frozen=True)
class Surroundings:
    carry: Carry
    middleware: tuple[Middleware, ...]
    log_level: int | None  # the least that is kept

    def around(
        self, function: Function[..., Any], context: Context, work: Callable[[], Awaitable[T]]
    ) -> Awaitable[T]:
        """In the attempt's own task."""
        if self.carry.variables:
            self.carry.restore(Header.FromString(context._task.input.header))
        if not self.middleware:
            return work()
        return middleware.around(self.middleware, Call(function, context), work)

    def keeps(self, level: int) -> bool:
        return self.log_level is not None and level >= self.log_level
