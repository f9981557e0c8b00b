"""Ending an attempt from outside the function that began it."""

from collections.abc import Callable
from typing import Any

from temporalio.api.workflowservice import v1 as api

from perdure.core.errors import NotFound
from perdure.sdk.client.connection import Connection
from perdure.sdk.converter import failures, values
from perdure.sdk.errors import Fail, StopReason


class Completion:
    """Each method raises `NotFound` if the attempt has already ended."""

    def __init__(
        self,
        connection: Connection,
        token: bytes | None,
        id: str = "",
        on_use: Callable[[], None] | None = None,
        workflow_id: str = "",
    ) -> None:
        self._connection = connection
        self._address = {"activity_id": id, "workflow_id": workflow_id}
        self._on_use = on_use
        self.token = token

    async def complete(self, result: Any = None) -> None:
        await self._end(
            "RespondActivityTaskCompleted", result=values.encode_result(result, "the result")
        )

    async def fail(self, error: BaseException | str) -> None:
        """The retry policy applies, unless the error is a `Fail` that says otherwise."""
        failure = failures.to_failure(Fail(error) if isinstance(error, str) else error)
        await self._end("RespondActivityTaskFailed", failure=failure)

    async def cancelled(self, details: Any = None) -> None:
        """Confirm a cancellation that `heartbeat` reported."""
        await self._end("RespondActivityTaskCanceled", details=values.encode(details, "details"))

    async def heartbeat(self, details: Any = None) -> StopReason | None:
        """Report progress. Gives "cancel", "pause" or "reset" if the work should stop."""
        encoded = values.encode(details, "the heartbeat's details")
        return stop_reason(await self._send("RecordActivityTaskHeartbeat", details=encoded))

    async def _end(self, method: str, **fields: Any) -> None:
        try:
            await self._send(method, **fields)
        except NotFound:
            self._used()
            raise
        self._used()

    def _used(self) -> None:
        if self._on_use is not None:
            self._on_use()

    async def _send(self, method: str, **fields: Any) -> Any:
        connection = self._connection
        fields |= {"namespace": connection.namespace, "identity": connection.identity}
        if self.token is None:
            request = getattr(api, f"{method}ByIdRequest")(**self._address, **fields)
        else:
            request = getattr(api, f"{method}Request")(task_token=self.token, **fields)
        return await connection.call(request)


def stop_reason(reply: api.RecordActivityTaskHeartbeatResponse) -> StopReason | None:
    if reply.cancel_requested:
        return "cancel"
    if reply.activity_reset:
        return "reset"
    return "pause" if reply.activity_paused else None
