"""A connection whose values pass through a codec. The rest of the SDK sees only plain ones."""

import asyncio
from contextlib import suppress
from typing import Any

from msgspec.structs import replace
from temporalio.api.errordetails.v1 import QueryFailedFailure
from temporalio.api.workflowservice import v1 as api

from perdure.core.errors import InvalidArgument, Refusal
from perdure.core.failures import headline
from perdure.protocol import messages, workflows
from perdure.protocol.calls import Transport
from perdure.sdk.client.codec import Codec, Pass
from perdure.sdk.client.connection import Connection, Loop
from perdure.sdk.converter import failures
from perdure.sdk.errors import Unreadable
from perdure.sdk.workflow import reports

# A codec may depend on a key service, and a finished attempt's result is worth waiting for.
_PAUSES_SECONDS = (0.1, 1, 5, 15, 30)


class _NotEncoded(InvalidArgument):
    pass


class CodecConnection(Connection):
    has_codec = True

    def __init__(
        self, transport: Transport, namespace: str, retry_for: float, codec: Codec
    ) -> None:
        super().__init__(transport, namespace, retry_for)
        self._encoding, self._decoding = Pass(codec, True), Pass(codec, False)
        self._exchanges: set[asyncio.Task[None]] = set()  # a loop holds its tasks weakly

    async def encoded(self, request: Any) -> Any:
        try:
            return await self._encoding.over(request)
        except Exception as error:
            raise _NotEncoded(f"the codec cannot encode a value: {_told(error)}") from error

    async def call(self, request: Any, patience: float | None = None, persist: bool = False) -> Any:
        for pause in _PAUSES_SECONDS if persist else ():
            try:
                return await super().call(request, patience, persist)
            except _NotEncoded as error:
                self.warn(_NotEncoded, "%s; trying again", error)
                await asyncio.sleep(pause)
        return await super().call(request, patience, persist)

    def send(
        self, request: Any, patience: float | None = None, loop: Loop | None = None
    ) -> "asyncio.Future[Any]":
        # Not the task itself, which a closing loop cancels under the callbacks of pollers.
        reply = asyncio.get_running_loop().create_future()
        exchange = asyncio.create_task(self._answer(reply, request, patience))
        self._exchanges.add(exchange)
        exchange.add_done_callback(self._exchanges.discard)
        reply.add_done_callback(lambda _: exchange.cancel())
        return reply

    async def _answer(
        self, reply: "asyncio.Future[Any]", request: Any, patience: float | None
    ) -> None:
        with suppress(asyncio.InvalidStateError):  # the caller has just left
            try:
                reply.set_result(await self._exchange(request, patience))
            except Exception as error:
                reply.set_exception(error)

    async def _exchange(self, request: Any, patience: float | None) -> Any:
        try:
            reply = await super().send(await self.encoded(request), patience)
        except InvalidArgument as refusal:
            if isinstance(refusal.detail, QueryFailedFailure) and refusal.detail.failure.message:
                detail = await self._decoded(refusal.detail)
                raise InvalidArgument(headline(detail.failure), detail) from None
            raise
        if isinstance(reply, messages.Tasks | workflows.WorkflowTasks):
            tasks = await asyncio.gather(*map(self._decoded_task, reply.tasks))
            return type(reply)([task for task in tasks if task is not None])
        if isinstance(reply, workflows.Advanced):  # whose events the worker does not read
            return replace(reply, task=reply.task and await self._decoded_task(reply.task))
        return await self._decoded(reply)

    async def _decoded(self, message: Any) -> Any:
        try:
            return await self._decoding.over(message)
        except Exception as error:
            raise Unreadable(f"the codec cannot decode a value: {_told(error)}") from error

    async def _decoded_task(self, task: Any) -> Any:
        """One that cannot be decoded fails alone, and is tried again like any other."""
        try:
            return await self._decoded(task)
        except Unreadable as error:
            name, id = task.type, task.id
            if isinstance(task, messages.Task):
                report = api.RespondActivityTaskFailedRequest(
                    namespace=self.namespace,
                    task_token=task.token,
                    identity=self.identity,
                    failure=failures.to_failure(error),
                )
            else:
                report = reports.failure(self.namespace, self.identity, task, error)
            self.warn((name, Unreadable), "cannot run %s (id %s): %s", name, id, error)
        with suppress(Refusal):  # the task times out instead
            await super().send(report)  # in the clear: it holds no value, and the codec is failing
        return None


def _told(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")
