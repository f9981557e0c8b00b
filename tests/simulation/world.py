"""Simulated time, the actors that live in it, and the network between them and the engines."""

import heapq
import itertools
import random
import types
from collections import Counter

from perdure.core.errors import Exhausted, Unavailable
from perdure.core.time import SECOND
from perdure.protocol.calls import Call
from tests.harness import EPOCH

_RETRY_SECONDS = 0.2


class Feature:
    """A part of the load, and what must hold of it. A new one is made for each seed."""

    def __init__(self, world):
        self.world, self.chance = world, world.chance

    def begin(self):
        """Spawn its callers and workers."""

    def on_commit(self, changes):
        """Each record of a commit, before and after. `world.ledger.records` has them all."""

    async def verify(self):
        """Runs once every caller has its answers and every execution has closed."""


class World:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.elapsed = 0.0  # seconds; unlike the engines' clocks, it never jumps
        self.nodes, self.features, self.ledger = [], [], None
        self.counts = Counter()
        self.callers = 0
        self.trouble_until = self.chance.choice([1, 3, 8])
        self._clock_offset = 0.0
        self._harshness = {}
        self._events, self._order = [], itertools.count()
        self._actors = []

    def now(self):
        return EPOCH + round((self.elapsed + self._clock_offset) * SECOND)

    def jump_clock(self, seconds):
        self._clock_offset += seconds

    def strikes(self, fault, odds):
        """Each seed has its own mix: a fault is absent, as likely as `odds`, or more so."""
        if self.elapsed >= self.trouble_until:
            return False
        if fault not in self._harshness:
            self._harshness[fault] = self.chance.choice([0, 1, 1, 3])
        has_struck = self.chance.random() < odds * self._harshness[fault]
        self.counts[fault] += has_struck
        return has_struck

    def after(self, seconds, action):
        heapq.heappush(self._events, (self.elapsed + seconds, next(self._order), action))

    def soon(self, action):
        self.after(self.chance.uniform(0, 0.01), action)

    def step(self):
        self.elapsed, _, action = heapq.heappop(self._events)
        action()

    def spawn(self, actor, is_caller=False):
        """The run goes on until all callers have returned."""
        self.callers += is_caller
        self._actors.append(actor)

        def resume(value=None):
            try:
                arrange = actor.send(value)
            except StopIteration:
                self.callers -= is_caller
            else:
                arrange(resume)

        self.soon(resume)

    def close(self):
        for actor in self._actors:
            actor.close()

    @types.coroutine
    def sleep(self, seconds):
        yield lambda resume: self.after(seconds, resume)

    async def dawdle(self, most_seconds):
        await self.sleep(self.chance.uniform(0, most_seconds))

    @types.coroutine
    def send(self, request):
        """One try, on any engine. A refusal is returned, not raised."""
        return (yield lambda resume: self._carry(request, resume))

    async def call(self, request, *expected):
        """Tries until there is an answer. A refusal fails the run unless it is `expected`."""
        while isinstance(reply := await self.send(request), Unavailable | Exhausted):
            await self.dawdle(_RETRY_SECONDS)
        if isinstance(reply, Exception) and not isinstance(reply, expected):
            raise AssertionError(f"{type(request).__name__} was refused: {reply!r}")
        return reply

    def _carry(self, request, resume):
        def deliver(on_reply):
            self.chance.choice(self.nodes).submit(Call(request, _Inbox(on_reply), None, None))

        def pass_back(reply):
            if self.strikes("lost reply", 0.03):
                reply = Unavailable("the reply was lost")
            is_late = self.strikes("late reply", 0.01)
            self.after(self.chance.uniform(0, 12 if is_late else 0.01), lambda: resume(reply))

        if self.strikes("repeated call", 0.03):
            self.after(self.chance.choice([0, 0.01, 3]), lambda: deliver(lambda _: None))
        if self.strikes("lost call", 0.02):
            self.soon(lambda: resume(Unavailable("the call was lost")))
        elif self.strikes("late call", 0.02):
            self.after(self.chance.uniform(0, 5), lambda: deliver(lambda _: None))
            self.soon(lambda: resume(Unavailable("the call timed out")))
        else:
            self.soon(lambda: deliver(pass_back))


class _Inbox:
    def __init__(self, on_reply):
        self._on_reply = on_reply

    def deliver(self, calls):
        on_reply, self._on_reply = self._on_reply, None
        assert on_reply and len(calls) == 1, "a call was answered twice"
        on_reply(calls[0].reply)
