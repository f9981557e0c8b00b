"""Mixed load for a cluster, and a check of all that its callers were told."""

import asyncio
import itertools
import time
from collections import Counter
from contextlib import suppress

import perdure
from tests.faults.load import stamp

approve = perdure.Signal[str]("approve")
peek = perdure.Update[str, list[str]]("peek")
_MOST_IN_FLIGHT = {"activity": 3, "workflow": 1}  # for each client
_PAUSE_SECONDS = 0.1


@perdure.workflow
async def receipt(id: str) -> str:
    """A chain, whose steps run ahead. Each takes what the last one gave."""
    for _ in range(4):
        id = await perdure.run(stamp, id)
    return id


@perdure.workflow
async def order(id: str) -> list[str]:
    """Each value differs on every attempt, so that a step which ran again would show."""
    values: list[str] = []

    async def note(text: str) -> list[str]:
        await perdure.until(lambda: bool(values))
        values.append(text)
        return list(values)

    peek.handle(note)
    values.append(await perdure.run(stamp, id))
    await perdure.sleep(0.01)
    child = await perdure.run(receipt.options(id=f"{id}/receipt"), id)
    approval = await approve.receive()
    return [*values, child, approval]


class Load:
    def __init__(self, clients):
        self.runs, self.results, self.updates, self.signalled = {}, {}, {}, set()
        self.refusals = Counter()
        # For each kind and client: when the latest work that has finished was begun.
        self.flowed = {kind: dict.fromkeys(clients, 0) for kind in _MOST_IN_FLIGHT}
        self._clients = clients
        self._numbers = itertools.count()
        self._is_over = False
        self._set_aside = asyncio.Event()

    async def run(self):
        """Until `end`. It returns once all that it began has finished."""
        async with asyncio.TaskGroup() as group:
            for client, (kind, most) in itertools.product(self._clients, _MOST_IN_FLIGHT.items()):
                for _ in range(most):
                    group.create_task(self._offer(group, client, kind))

    def end(self):
        self._is_over = True

    def begin_anew(self):
        """Work in flight goes on, but new work does not wait for it."""
        self._set_aside.set()
        self._set_aside = asyncio.Event()

    async def _offer(self, group, client, kind):
        while not self._is_over:
            task = group.create_task(self._follow(client, kind, f"{kind}{next(self._numbers)}"))
            set_aside = group.create_task(self._set_aside.wait())
            await asyncio.wait([task, set_aside], return_when=asyncio.FIRST_COMPLETED)
            if set_aside.cancel():
                await asyncio.sleep(_PAUSE_SECONDS)

    async def _follow(self, client, kind, id):
        began_at = time.monotonic()
        function = (stamp if kind == "activity" else order).options(id=id)
        try:
            handle = await client.start(function, id)
        except perdure.Exhausted as refusal:  # the disk is full
            self.refusals[type(refusal).__name__] += 1
            return
        self.runs[id] = handle.run_id
        if kind == "workflow":
            self.updates[id] = await self._insist(lambda: handle.update(peek, "peeked", id="peek"))
            await self._insist(lambda: handle.signal(approve, f"{id}/approved"))
            self.signalled.add(id)
        self.results[id] = await self._insist(handle.result)
        self.flowed[kind][client] = max(self.flowed[kind][client], began_at)

    async def _insist(self, call):
        while True:
            try:
                return await call()
            except (perdure.Exhausted, perdure.WrongState) as refusal:
                self.refusals[type(refusal).__name__] += 1
                await asyncio.sleep(0.2)

    async def lost(self, client):
        """The ids whose stored outcome is not what their callers were told."""
        listed = Counter([entry.id async for entry in client.list()])
        slots, wrong = asyncio.Semaphore(100), []

        async def check(id):
            async with slots:
                with suppress(perdure.NotFound):
                    result = await client.handle(id, run_id=self.runs[id]).result(timeout=60)
                    if id in self.updates:  # which fails if a step saw a result that was not kept
                        perdure.replay(await client.handle(f"{id}/receipt").history(), [receipt])
                    if listed[id] == 1 and result == self.results[id] and self._fits(id, result):
                        return
                wrong.append(id)

        await asyncio.gather(*map(check, self.runs))
        return wrong

    def _fits(self, id, result):
        if id not in self.updates:
            return result.startswith(f"{id}/")
        return result[:-2] == self.updates[id] and result[-1] == f"{id}/approved"
