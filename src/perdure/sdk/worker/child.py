"""The inside of an activity's process, and the messages on its pipe."""

import asyncio
import contextvars
import functools
import importlib
import inspect
import os
import queue
import signal
import sys
import threading
from collections.abc import Coroutine
from multiprocessing.connection import Connection as Pipe
from typing import Any

import msgspec
from temporalio.api.common.v1 import Header, Payload, Payloads
from temporalio.api.failure.v1 import Failure

from perdure.core.time import Span
from perdure.protocol.messages import Task
from perdure.sdk import activity_context
from perdure.sdk.activity_context import Context
from perdure.sdk.client.codec import find_codec
from perdure.sdk.client.sync import SyncClient, connect_sync
from perdure.sdk.definitions.carrying import Carry
from perdure.sdk.definitions.functions import Activity
from perdure.sdk.errors import Fail, StopReason
from perdure.sdk.telemetry import metrics
from perdure.sdk.worker import django_hooks, endings, logs
from perdure.sdk.workflow import log_records


class _Message(msgspec.Struct, tag=True):
    pass


class Run(_Message):
    module: str
    name: str
    task: Task
    carried: list[tuple[str, str]]  # where each context variable is: a module, and a name in it
    values: bytes  # theirs, as a Header


class Stop(_Message):
    reason: StopReason


class Heartbeat(_Message):
    details: bytes


class Wrote(_Message):
    stream: str
    value: bytes


class Logged(_Message):
    level: int
    line: bytes


class Spent(_Message):
    limit: str
    cost: int


class Held(_Message):
    span: Span


class Metric(_Message):
    kind: metrics.Kind
    name: str
    value: float
    tags: dict[str, str]


class End(_Message):
    result: bytes | None
    failure: bytes | None
    completes_later: bool
    holds_slot: bool
    raised: tuple[str, str] = ("", "")  # the module and the name of the exception's class


_decode = msgspec.msgpack.Decoder(
    Run | Stop | Heartbeat | Wrote | Logged | Spent | Held | Metric | End
).decode


def send(pipe: Pipe, message: _Message) -> None:
    pipe.send_bytes(msgspec.msgpack.encode(message))


def receive(pipe: Pipe) -> _Message:
    message: _Message = _decode(pipe.recv_bytes())
    return message


def main(pipe: Pipe, url: str, namespace: str, has_codec: bool, log_level: int | None) -> None:
    os.setsid()  # Ctrl-C is for the worker, which drains, and this group can be killed as one
    signal.signal(signal.SIGTERM, lambda *_: None)  # a service manager signals every process
    _Child(pipe, url, namespace, has_codec).serve(log_level)


class _Child:
    def __init__(self, pipe: Pipe, url: str, namespace: str, has_codec: bool) -> None:
        self.url, self.namespace = url, namespace
        self._has_codec = has_codec
        self._pipe = pipe
        self._sending = threading.Lock()
        self._attempts: queue.SimpleQueue[_Attempt] = queue.SimpleQueue()

    @functools.cached_property
    def client(self) -> SyncClient:
        codec = find_codec(None)
        if self._has_codec and codec is None:
            raise Fail(
                "the worker's codec cannot follow an activity into its process, so a completion "
                "there would store plain values. Name the codec in PERDURE_CODEC.",
                retry=False,
            )
        return connect_sync(self.url, namespace=self.namespace, codec=codec)

    def send(self, message: _Message) -> None:
        # Half a message would garble the pipe, so an interruption waits.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})
        try:
            with self._sending:
                send(self._pipe, message)
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGUSR1})

    def serve(self, log_level: int | None) -> None:
        log_records.engage()
        threading.Thread(target=self._listen, daemon=True).start()
        while True:
            end = self._attempts.get().execute(log_level)
            sys.stdout.flush()  # this process is only ever killed
            self.send(end)

    def _listen(self) -> None:
        attempt = None
        try:
            while True:
                match receive(self._pipe):
                    case Run() as run:
                        self._attempts.put(attempt := _Attempt(run, self))
                    case Stop(reason) if attempt is not None:
                        attempt._stop(reason)
        finally:
            os.killpg(0, signal.SIGKILL)  # the worker is gone, and its attempts run elsewhere


class _Attempt(Context):
    _interruptible = False

    def __init__(self, run: Run, child: _Child) -> None:
        super().__init__(run.task, child.namespace)
        self._run = run
        self._child = child
        self._cancel: Any = None

    def execute(self, log_level: int | None) -> End:
        activity_context.current.set(self)
        signal.signal(signal.SIGUSR1, self._on_interrupt)
        raised = "", ""
        try:
            activity = self._find()
            with logs.keeping(log_level):  # after the import, which may set logging up
                value = contextvars.copy_context().run(
                    self._invoke, activity
                )  # the process is reused
            ending = endings.returned(self, activity.signature, value)
        except BaseException as error:
            ending, raised = (
                endings.raised(self, error),
                (type(error).__module__, type(error).__qualname__),
            )
        return End(
            ending.SerializeToString() if isinstance(ending, Payloads) else None,
            ending.SerializeToString() if isinstance(ending, Failure) else None,
            self.completes_later,
            self.holds_slot,
            raised,
        )

    def _find(self) -> Activity[..., Any, Any]:
        django_hooks.set_up()
        found = getattr(importlib.import_module(self._run.module), self._run.name)
        return found if isinstance(found, Activity) else Activity(found, {})

    def _invoke(self, activity: Activity[..., Any, Any]) -> Any:
        args, kwargs = activity.signature.decode(self._task.input.payloads)
        variables = [getattr(importlib.import_module(m), name) for m, name in self._run.carried]
        Carry(variables).restore(Header.FromString(self._run.values))
        django_hooks.close_old_connections()
        try:
            self._interruptible = True
            self._raise_if_stopped()
            value = activity.function(*args, **kwargs)
        finally:
            self._interruptible = False
        return asyncio.run(self._await(value)) if inspect.iscoroutine(value) else value

    async def _await(self, work: Coroutine[Any, Any, Any]) -> Any:
        task = asyncio.ensure_future(work)
        self._cancel = functools.partial(task.get_loop().call_soon_threadsafe, task.cancel)
        if self.stop_reason is not None:
            task.cancel()
        try:
            return await task
        finally:
            self._cancel = None

    def _raise_if_stopped(self) -> None:
        if self.stop_reason is not None and threading.current_thread() is threading.main_thread():
            self._interruptible = False  # it knows now, so its clean-up is left alone
        super()._raise_if_stopped()

    def _on_interrupt(self, *_: object) -> None:
        if self._cancel is not None and self.stop_reason is not None:
            self._cancel()
        elif self._interruptible:
            self._raise_if_stopped()

    def _stop(self, reason: StopReason) -> None:
        super()._stop(reason)
        if self._interruptible or self._cancel is not None:
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR1)

    def _send_heartbeat(self, details: Payloads) -> None:
        self._child.send(Heartbeat(details.SerializeToString()))

    def _send_chunk(self, stream: str, value: Payload) -> None:
        self._child.send(Wrote(stream, value.SerializeToString()))

    def _send_log(self, level: int, line: Payload) -> None:
        self._child.send(Logged(level, line.SerializeToString()))

    def _spend(self, limit: str, cost: int) -> None:
        self._child.send(Spent(limit, cost))

    def _hold_limits(self, span: Span) -> None:
        self._child.send(Held(span))

    def _record_metric(self, kind: Any, name: str, value: float, tags: dict[str, str]) -> None:
        super()._record_metric(kind, name, value, tags)  # raises here if it is wrong
        self._child.send(Metric(kind, name, float(value), tags))

    def _completion(self, blocking: bool) -> Any:
        completion = self._child.client.completion(self.task_token)
        return completion if blocking else completion._async
