"""Closes the async generators that a workflow leaves unfinished, inside that workflow.

One whose last reference is dropped is closed before the workflow task ends. When that happens can
differ on replay, so a marker records it, and replay follows the marker. Any other is closed when
the workflow ends. That includes one that the cycle collector finds, since it runs at any time.
"""

import asyncio
import gc
import logging
import weakref
from collections import Counter
from collections.abc import AsyncGenerator
from contextvars import Context, copy_context
from dataclasses import dataclass
from typing import Any

from perdure.sdk.event_loop.loop import running
from perdure.sdk.workflow import endings, markers
from perdure.sdk.workflow.state import RunState

log = logging.getLogger("perdure.workflow")


@dataclass(eq=False)
class _Entry:
    name: str  # such as "pages#2", for the second generator of that function
    reference: "weakref.ref[Any]"
    task: "asyncio.Task[Any] | None"  # the first to iterate over it
    context: Context
    dropped: Any = None  # the generator, kept alive once the workflow no longer has it
    is_closing: bool = False

    def unfinished(self) -> Any:
        """The generator, if it is paused at a `yield`."""
        generator = self.dropped or self.reference()
        is_paused = generator and generator.ag_frame and not generator.ag_running
        return generator if is_paused and not self.is_closing else None


class Generators:
    def __init__(self, run: RunState) -> None:
        self._run = run
        self._counts: Counter[str] | None = None
        # By address, since a weak reference is already dead when the finalizer is called.
        self.begun: dict[int, _Entry] = {}
        self.due: list[_Entry] = []
        self._closers: list[asyncio.Task[None]] = []

    def on_first_iteration(self, generator: AsyncGenerator[Any, Any]) -> None:
        function = generator.__name__  # type: ignore[attr-defined]
        counts = self._counts = self._counts or Counter()
        counts[function] += 1
        self.begun.pop(id(generator), None)  # a finished one's, which had this address
        self.begun[id(generator)] = _Entry(
            f"{function}#{counts[function]}",
            weakref.ref(generator),
            asyncio.current_task(),
            copy_context(),
        )

    def on_dropped(self, generator: AsyncGenerator[Any, Any]) -> None:
        entry = self.begun.get(id(generator))
        if entry is not None and not entry.is_closing:
            entry.dropped = generator
            # The collector marks an object as finalized before it calls this, and a drop after.
            if not gc.is_finalized(generator) and (loop := running()) and loop.run is self._run:
                self.due.append(entry)

    def close_dropped(self) -> bool:
        """Gives whether it began to close any."""
        names = [entry.name for entry in self.due if entry.unfinished()]
        if not names:
            self.due.clear()
        # The marker must go in this workflow task, or replay would close them later.
        elif self._run.outbox.has_room_for(sum(map(len, names))):
            self.close_recorded(names)
            return True
        return False

    def close_recorded(self, names: list[str]) -> None:
        self._run.outbox.add(markers.closed_generators(self._run, names))
        known = {entry.name: entry for entry in self.begun.values()}
        # Names are missing if the function has been renamed since.
        entries = [known[name] for name in names] if known.keys() >= set(names) else self.due
        self.due = []
        for entry in entries:
            self._close(entry)

    async def close_all(self) -> None:
        """As the workflow ends. The oldest goes first, since it may be iterating over others."""
        this = asyncio.current_task()
        while True:
            for entry in list(self.begun.values()):
                # A task that is still running would take the close for the end of the values.
                if entry.task is None or entry.task is this or entry.task.done():
                    await self._wait_for_closers()
                    self._close(entry)
            if not self._closers:
                return
            await self._wait_for_closers()

    async def _wait_for_closers(self) -> None:
        while self._closers:
            await asyncio.wait(self._closers)

    def discard(self) -> bool:
        """Gives whether it began to close any."""
        return any([self._close(entry) for entry in list(self.begun.values())])  # noqa: C419

    def _close(self, entry: _Entry) -> bool:
        if (generator := entry.unfinished()) is None:
            return False
        entry.is_closing, entry.dropped = True, None
        closer = self._run.loop.create_task(self._aclose(generator), context=entry.context)
        closer.add_done_callback(self._closers.remove)
        self._closers.append(closer)
        return True

    async def _aclose(self, generator: Any) -> None:
        run = self._run
        try:
            await generator.aclose()
        except Exception as error:
            if endings.is_outcome(run, error):
                text = "%s could not close the generator %s"
                log.error(text, run.id, generator.__qualname__, exc_info=error)
            else:
                endings.raised(run, error)
        finally:
            del self.begun[id(generator)]
