"""The database's size, for metrics."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from perdure.core.errors import Refusal
from perdure.protocol.insight import GetStorage, Storage

_SHORTEST_REST_SECONDS = 60
_REST_PER_WORK = 100
_PATIENCE_SECONDS = 1


class StorageGauge:
    """On SQLite its parts take a read of the whole file, so they are found only now and then."""

    def __init__(self) -> None:
        self._parts: dict[str, int] = {}
        self._due_at = 0.0
        self._reading: asyncio.Task[None] | None = None

    async def read(self, call: Callable[[Any], Awaitable[Any]]) -> Storage:
        whole: Storage = await call(GetStorage())
        if time.monotonic() >= self._due_at and (self._reading is None or self._reading.done()):
            self._reading = asyncio.create_task(self._read_parts(call))
            await asyncio.wait([self._reading], timeout=_PATIENCE_SECONDS)
        return Storage(whole.bytes, self._parts)

    async def _read_parts(self, call: Callable[[Any], Awaitable[Any]]) -> None:
        began = time.monotonic()
        with suppress(Refusal):
            self._parts = (await call(GetStorage(with_parts=True))).parts
        took = time.monotonic() - began
        self._due_at = began + max(took * _REST_PER_WORK, _SHORTEST_REST_SECONDS)
