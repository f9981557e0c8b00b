"""The engine in this process, behind direct calls."""

import functools
import importlib
import os
import threading
from typing import Any

from perdure import store
from perdure.core.errors import Error, Refusal, Unavailable
from perdure.core.namespace import DEFAULT_NAMESPACE, Namespace
from perdure.core.settings import Settings
from perdure.engine import Clock, Engine, Observer, Read
from perdure.protocol import calls
from perdure.protocol.calls import Call
from perdure.runtime import forks
from perdure.store import Store
from perdure.store.schema import Migrates
from perdure.store.sqlite import file


class Embedded:
    def __init__(self, path: str, clock: Clock | None = None) -> None:
        self.settings = Settings()  # takes effect when the engine opens
        # Resolved now, since the working directory may change before the first call.
        is_file = path != file.MEMORY and not path.startswith(store.POSTGRES_SCHEMES)
        self.url = os.path.abspath(os.path.expanduser(path)) if is_file else path
        self.shown = store.shown(self.url)
        self.observer: Observer | None = None  # set before the engine opens
        self.migrates: Migrates = "if unused"
        self._clock = clock
        self._is_closed = False
        self.forget_parent()
        forks.watch(self)

    def forget_parent(self) -> None:
        self._engine: Engine | None = None
        self._opening = threading.Lock()

    def open(self) -> None:
        self._is_closed = False
        self._open()

    def _open(self) -> Engine:
        with self._opening:
            if self._is_closed:
                raise Unavailable("Perdure is shutting down")
            if self._engine is None:
                opened = Store(store.open_database(self.url, self.migrates))
                with (
                    opened.reader() as reader
                ):  # lists must work while a frozen writer has the lock
                    is_new = reader.load(Namespace, DEFAULT_NAMESPACE) is None
                _service()  # it registers the wakers of its own records
                engine = self._new_engine(opened)
                if is_new:
                    prepare(engine)
                engine.start(self.observer)
                self._engine = engine
            return self._engine

    def _new_engine(self, store: Store) -> Engine:
        return Engine(store, self._clock, settings=self.settings)

    def send(self, batch: list[Call]) -> None:
        try:
            engine = self._engine or self._open()
        except Error as error:
            calls.refuse(batch, error)
        else:
            submit(engine, batch)

    def trouble(self) -> Refusal | None:
        """See `Engine.trouble`."""
        engine = self._engine
        return Unavailable("the database is not open") if engine is None else engine.trouble()

    def abandon(self, call: Call) -> None:
        """The engine reads the call's own flag."""

    def close(self) -> None:
        with self._opening:
            engine, self._engine, self._is_closed = self._engine, None, True
        if engine is not None:
            engine.close()


@functools.cache
def _service() -> Any:
    """A client of a server has no need of it, and it is slow to import."""
    return importlib.import_module("perdure.service")


def submit(engine: Engine, batch: list[Call]) -> None:
    service, operations, refused = _service(), [], []
    is_native, sdk = service.callers.is_native, service.callers.sdk
    for call in batch:
        try:
            is_native.set(call.is_native)
            if not call.is_native:
                sdk.set(call.sdk)
            plan = service.plan(call.request)
        except Exception as error:
            call.reply = calls.as_refusal(error)
            refused.append(call)
            continue
        if isinstance(plan, Read):
            engine.read(call, plan)
        else:
            plan.call, plan.size = call, call.size or plan.size
            operations.append(plan)
    engine.submit(operations)
    calls.deliver(refused)


def prepare(engine: Engine) -> None:
    """Give a new database what it has from the start. The engine's thread is not running yet."""
    operation = _service().namespaces.registry.ensure(DEFAULT_NAMESPACE)
    operation.call = Call(None, calls.NOBODY, None, None)
    engine.submit([operation])
    engine.turn()
    if isinstance(operation.call.reply, Exception):
        engine.close()
        raise operation.call.reply
