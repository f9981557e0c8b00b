"""One execution, from the outside."""

import asyncio
from collections.abc import AsyncIterator, Generator
from typing import Any, Generic, TypeVar, Unpack

from google.protobuf.field_mask_pb2 import FieldMask
from temporalio.api.common.v1 import Payloads
from temporalio.api.failure.v1 import Failure
from temporalio.api.workflowservice import v1 as api

from perdure.core.time import SECOND
from perdure.protocol import messages
from perdure.sdk import failures, options, values
from perdure.sdk.connection import Connection, unique_id
from perdure.sdk.durations import Duration, to_span
from perdure.sdk.options import EditableOptions
from perdure.sdk.views import Attempt, Description, Status

R = TypeVar("R")

# How long a wait lasts before it first says why, and then between reminders.
FIRST_WAIT_SECONDS = 3
_LATER_WAIT_SECONDS = 30


class Handle(Generic[R]):
    """Awaiting it gives the result. Without a run id, each call is about the id's latest run."""

    __slots__ = ("_connection", "_decode", "id", "run_id")

    def __init__(
        self, connection: Connection, id: str, run_id: str | None, decode: values.Decoder
    ) -> None:
        self._connection = connection
        self._decode = decode
        self.id = id
        self.run_id = run_id

    def __repr__(self) -> str:
        return f"<handle {self.id}>"

    def __await__(self) -> Generator[Any, None, R]:
        return self.result().__await__()

    async def result(self, timeout: Duration | None = None) -> R:
        """Wait for the end. Giving up, by timeout or cancellation, leaves the work running."""
        seconds = None if timeout is None else to_span(timeout, "timeout") / SECOND
        async with asyncio.timeout(seconds):
            outcome = await self._ask(self.run_id or "", FIRST_WAIT_SECONDS)
            return await self._result_after(outcome)

    async def _ask(self, run_id: str, patience: float) -> messages.Outcome:
        request = messages.AwaitActivity(self._connection.namespace, self.id, run_id)
        outcome: messages.Outcome = await self._connection.call(request, patience, persist=True)
        return outcome

    async def _result_after(self, outcome: messages.Outcome) -> R:
        while outcome.value is None:
            if (wait := outcome.wait) and wait.kind != "delayed":
                topic = (outcome.type, wait.kind)
                text = "still waiting for %s (id %s): %s"
                self._connection.warn(topic, text, outcome.type, self.id, wait.text)
            outcome = await self._ask(outcome.run_id, _LATER_WAIT_SECONDS)
        if outcome.status != Status.COMPLETED:
            failure = Failure.FromString(outcome.value)
            raise failures.to_error(
                failure, outcome.type, self.id, outcome.attempt, outcome.retry_stop
            )
        result: R = self._decode(values.first(Payloads.FromString(outcome.value)))
        return result

    async def describe(self) -> Description:
        return Description.of(await self._connection.call(self._description_request()))

    async def watch(self) -> AsyncIterator[Description]:
        """The description now, and again after each change, until the execution closes."""
        request = self._description_request()
        while True:
            reply = await self._connection.call(request, persist=True)
            if reply.run_id:
                yield (description := Description.of(reply))
                if description.closed_at:
                    return
                request = self._description_request()
                request.run_id, request.long_poll_token = reply.run_id, reply.long_poll_token

    def _description_request(self) -> api.DescribeActivityExecutionRequest:
        return api.DescribeActivityExecutionRequest(
            **self._address(), include_heartbeat_details=True, include_last_failure=True
        )

    async def attempts(self) -> list[Attempt]:
        """The first 5 and the latest 20 attempts that failed, and the one after them."""
        request = messages.GetAttempts(self._connection.namespace, self.id, self.run_id or "")
        return [Attempt.of(entry) for entry in (await self._connection.call(request)).entries]

    async def cancel(self, reason: str = "") -> None:
        """At once if no attempt is running. Otherwise it is asked to stop, and may yet succeed."""
        await self._control(api.RequestCancelActivityExecutionRequest, reason=reason)

    async def terminate(self, reason: str = "") -> None:
        """Close it now, without waiting for a running attempt."""
        await self._control(api.TerminateActivityExecutionRequest, reason=reason)

    async def pause(self, reason: str = "") -> None:
        """Start no more attempts. A running one is asked to stop, and counts as failed."""
        await self._control(api.PauseActivityExecutionRequest, reason=reason)

    async def unpause(self) -> None:
        await self._control(api.UnpauseActivityExecutionRequest)

    async def reset(
        self,
        *,
        keep_paused: bool = False,
        clear_heartbeat: bool = False,
        restore_options: bool = False,
    ) -> None:
        """Begin again at attempt 1, with no backoff."""
        await self._control(
            api.ResetActivityExecutionRequest,
            keep_paused=keep_paused,
            reset_heartbeat=clear_heartbeat,
            restore_original_options=restore_options,
        )

    async def update_options(self, **changes: Unpack[EditableOptions]) -> None:
        options.check(changes, options.MASK_PATHS)
        if not changes:
            raise TypeError("update_options() needs at least one option")
        await self._control(
            api.UpdateActivityExecutionOptionsRequest,
            activity_options=options.to_options(changes).to_proto(),
            update_mask=FieldMask(paths=[options.MASK_PATHS[name] for name in changes]),
        )

    async def delete(self) -> None:
        """Remove every trace of it, ending it first if it is open."""
        await self._connection.call(api.DeleteActivityExecutionRequest(**self._address()))

    async def _control(self, request_type: Any, **fields: Any) -> None:
        sender = {"identity": self._connection.identity, "request_id": unique_id()}
        await self._connection.call(request_type(**self._address(), **sender, **fields))

    def _address(self) -> dict[str, Any]:
        namespace = self._connection.namespace
        return {"namespace": namespace, "activity_id": self.id, "run_id": self.run_id or ""}
