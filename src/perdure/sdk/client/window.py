"""Paces a burst of calls, so that they wait here and are sent once, and none is refused.

So many calls of a kind may be in flight, and the rest wait in line. Some calls last, such as those
that wait for a result. So each second, once the engine has confirmed that it has taken all that
were sent, those stop counting.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress

from perdure.core.errors import Error

_PLACES = 2000
_FEW = 100
_LEAST_ROOM = 250  # calls go on in groups, which share commits
_BYTES_PER_PLACE = 32 * 1024
_ROUND_SECONDS = 1
_GIVE_WAY_SECONDS = 0.002


class Window:
    """Belongs to one event loop."""

    def __init__(
        self, confirm: Callable[[], Awaitable[object]], on_long_turn: Callable[[], None]
    ) -> None:
        """`confirm` makes a call that the engine answers after those that came before it.

        `on_long_turn` is called now and then while so many calls join that the loop does not turn.
        """
        self._on_long_turn = on_long_turn
        self._joined = 0  # in this turn of the loop
        self._confirm = confirm
        self._round = 0
        self._taken = 0  # places, by this round's calls
        self._line: deque[asyncio.Future[Error | None]] = deque()
        self._has_room = asyncio.Event()
        self._usher: asyncio.Task[None] | None = None
        self._places_each = 1

    @property
    def is_full(self) -> bool:
        return self._taken >= _PLACES or self._usher is not None

    @property
    def is_in_use(self) -> bool:
        """Enough for the size of calls to matter, which takes time to work out."""
        return self._taken >= _FEW or self._usher is not None

    def note_size(self, payload_bytes: int) -> None:
        """Of the next call. Those in line are taken to be alike."""
        self._places_each = 1 + payload_bytes // _BYTES_PER_PLACE

    def enter(self) -> tuple[int, int]:
        """Gives what `leave` takes."""
        self._taken += self._places_each
        return self._round, self._places_each

    def leave(self, round: int, places: int) -> None:
        if round == self._round:
            self._taken -= places
            if not self._taken and self._usher is None:
                self._places_each = 1
            if self._usher is not None and self._taken <= _PLACES - _LEAST_ROOM:
                self._has_room.set()

    async def wait(self) -> Error | None:
        """For the caller's turn. If the engine cannot be reached, this gives the reason."""
        loop = asyncio.get_running_loop()
        self._joined += 1
        if self._joined == 1:
            loop.call_soon(setattr, self, "_joined", 0)
            # A loop that is never idle takes the GIL straight back after each turn, and so would
            # starve the thread that these calls are waiting for.
            time.sleep(_GIVE_WAY_SECONDS)
        elif self._joined % _PLACES == 0:
            self._on_long_turn()
        turn: asyncio.Future[Error | None] = loop.create_future()
        self._line.append(turn)
        if self._usher is None:
            self._usher = asyncio.create_task(self._let_all_in())
        return await turn

    async def _let_all_in(self) -> None:
        try:
            while self._line:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_ROUND_SECONDS):
                        await self._let_in_as_others_leave()
                if self._line:
                    await self._confirm()
                    self._round, self._taken = self._round + 1, 0
        except Error as error:
            self._release(len(self._line), error)
        finally:
            self._usher = None

    async def _let_in_as_others_leave(self) -> None:
        while self._line:
            if self._taken > _PLACES - _LEAST_ROOM:
                self._has_room.clear()
                await self._has_room.wait()
            self._release(max(_LEAST_ROOM // self._places_each, 1), None)
            await asyncio.sleep(0)  # for them to enter

    def _release(self, count: int, error: Error | None) -> None:
        for _ in range(min(count, len(self._line))):
            if not (turn := self._line.popleft()).done():
                turn.set_result(error)
