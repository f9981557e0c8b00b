"""One process: a real engine, over a real database connection that fails when the seed says."""

from contextlib import contextmanager

from perdure.core.errors import Conflict, DiskFull, ShutOut, Unavailable
from perdure.core.time import SECOND
from perdure.engine import Engine
from perdure.protocol import calls
from perdure.runtime import embedded
from perdure.store import Store

_READS = ("query", "select", "claim", "change", "try_turns", "await_turns")


class Crash(BaseException):
    """Passes every handler in the engine, as kill -9 does."""


class Violation(BaseException):
    """A check failed inside a batch, where the engine would catch any ordinary error."""


@contextmanager
def _past_the_engine():
    try:
        yield
    except Exception as error:
        raise Violation(error) from error


class Node:
    def __init__(self, world, database):
        self.world, self.database = world, database
        self.is_in_turn = False
        self._is_woken = False
        self.stopped_until = 0.0
        self._skew = world.chance.choice([0, 0, SECOND // 100])
        self._boot()

    def _boot(self):
        clock, seed = (lambda: self.world.now() + self._skew), self.world.chance.getrandbits(32)
        self.engine = Engine(_Store(_Faulty(self)), clock, seed)
        self._calls = []

    @property
    def waiting(self):
        return self.engine._committer.waiting

    def submit(self, call):
        self._calls.append(call)
        embedded.submit(self.engine, [call])
        self.wake()

    def wake(self):
        if not self._is_woken:
            self._is_woken = True
            self.world.after(max(0, self.stopped_until - self.world.elapsed), self._wake_soon)

    def _wake_soon(self):
        self.world.soon(self._turn)

    def tick(self):
        self.wake()
        self.world.after(self.world.chance.uniform(0.3, 1.5), self.tick)

    def _turn(self):
        world, self._is_woken = self.world, False
        if self.is_in_turn:
            return
        if world.strikes("engine stopped", 0.003):
            self.stopped_until = world.elapsed + world.chance.uniform(0, 12)
            return
        self.is_in_turn = True
        try:
            if self.engine.turn():
                self.wake()
        except Crash:
            self.database.rollback()
            unanswered = [call for call in self._calls if call.reply is None]
            calls.refuse(unanswered, Unavailable("the server died"))
            self._boot()
            self.wake()
        self.is_in_turn = False

    def let_others_run(self):
        """In the middle of a batch, which only an optimistic database allows."""
        world = self.world
        until, commits = world.elapsed + 0.3, world.counts["commit"] + world.chance.randint(1, 4)
        while world.elapsed < until and world.counts["commit"] < commits:
            world.step()


class _Store(Store):
    def write(self, changes):
        next_timer = super().write(changes := list(changes))
        self.database.changes += changes
        return next_timer


class _Faulty:
    def __init__(self, node):
        self._node, self._world, self._database = node, node.world, node.database
        self.changes = []

    @property
    def has_mail(self):
        return self._database.has_mail

    @has_mail.setter
    def has_mail(self, value):
        self._database.has_mail = value

    def __getattr__(self, name):
        real = getattr(self._database, name)
        found = (lambda *values: self._read(real, *values)) if name in _READS else real
        setattr(self, name, found)
        return found

    def _read(self, real, *values):
        self._interleave()
        if self._world.strikes("failed read", 0.002):
            raise Unavailable("the connection broke")
        return self._without_waiting(real, *values)

    def _interleave(self):
        if self._database.is_optimistic and self._world.strikes("interleaved batch", 0.15):
            with _past_the_engine():
                self._node.let_others_run()

    def _without_waiting(self, real, *values):
        try:
            return real(*values)
        except Conflict as conflict:
            self._world.counts["conflict"] += 1
            if conflict.is_wait:  # the holder is further up this thread's stack
                raise Unavailable("a lock is held") from None
            raise

    def begin(self, exclusive):
        self.changes = []
        if self._world.strikes("shut out", 0.01):
            self._node.stopped_until = self._world.elapsed + 1
            raise ShutOut("a frozen process holds the write lock")
        return self._without_waiting(self._database.begin, exclusive)

    def commit(self):
        world = self._world
        self._interleave()
        if world.strikes("crash before commit", 0.01):
            raise Crash
        if world.strikes("failed commit", 0.01):
            raise Unavailable("the connection broke")
        if self.changes and world.strikes("full disk", 0.01):
            raise DiskFull("the disk is full")
        self._without_waiting(self._database.commit)
        if self.changes:
            with _past_the_engine():
                world.ledger.commit(self.changes)
            for other in world.nodes:
                if world.chance.random() < 0.3:
                    other.wake()
        if world.strikes("crash after commit", 0.01):
            raise Crash
        if world.strikes("commit of unknown outcome", 0.01):
            raise Unavailable("the connection broke")
