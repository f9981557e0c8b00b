"""One execution, from the outside."""

import asyncio
import functools
from collections.abc import AsyncIterator, Generator
from dataclasses import replace
from typing import Any, Generic, TypeVar, Unpack, overload

from google.protobuf.field_mask_pb2 import FieldMask
from temporalio.api.common.v1 import Payloads
from temporalio.api.failure.v1 import Failure
from temporalio.api.workflowservice import v1 as api

from perdure.core.errors import InvalidArgument, WrongState
from perdure.core.limits import check_name
from perdure.core.stream.state import LOGS
from perdure.core.time import SECOND
from perdure.protocol import messages
from perdure.protocol.resuming import ResumeActivity
from perdure.protocol.streams import ReadStreams
from perdure.sdk.client import streams
from perdure.sdk.client.connection import (
    FIRST_WAIT_SECONDS,
    LATER_WAIT_SECONDS,
    Connection,
    unique_id,
)
from perdure.sdk.client.history import History
from perdure.sdk.client.streams import Chunk, Logs
from perdure.sdk.client.views import Attempt, Description, Status
from perdure.sdk.client.workflow_calls import Outside
from perdure.sdk.converter import failures, values
from perdure.sdk.definitions import options
from perdure.sdk.definitions.options import EditableOptions
from perdure.sdk.durations import Duration, to_span
from perdure.sdk.errors import for_logs
from perdure.sdk.event_loop.loop import refuse_client
from perdure.sdk.workflow.messages import Query, Signal, Update
from perdure.sdk.workflow.streams import Stream

R = TypeVar("R")
T = TypeVar("T")
Out = TypeVar("Out")


class Handle(Generic[R]):
    """Awaiting it gives the result. Without a run id, each call is about the id's latest run.

    The handle of a workflow's start also follows it into the runs that continue or retry it.
    """

    __slots__ = (
        "_connection",
        "_decode",
        "_first_run_id",
        "_kind",
        "_may_wait",
        "_owner",
        "id",
        "run_id",
    )

    def __init__(
        self,
        connection: Connection,
        id: str,
        run_id: str | None,
        decode: values.Decoder,
        kind: messages.Kind | None = None,
    ) -> None:
        self._kind = kind
        self._owner: Outside | None = None  # of a workflow's activity
        self._first_run_id: str | None = None  # not None if it follows the workflow's later runs
        self._may_wait = False  # for an earlier run of its id, as a debounced workflow can
        self._connection = connection
        self._decode = decode
        self.id = id
        self.run_id = run_id

    def __repr__(self) -> str:
        return f"<handle {self.id}>"

    def __await__(self) -> Generator[Any, None, R]:
        return self.result().__await__()

    async def _find_kind(self, persist: bool = False) -> messages.Kind:
        refuse_client()
        if self._kind is None:
            request = messages.FindExecution(self._connection.namespace, self.id, self.run_id or "")
            kinds = (await self._connection.call(request, persist=persist)).kinds
            if len(kinds) > 1:
                raise InvalidArgument(
                    f"both a workflow and an activity have the id {self.id!r}; "
                    'say which, as in client.handle(id, kind="workflow")'
                )
            self._kind = kinds[0]
        assert self._kind is not None
        return self._kind

    async def _workflow(self) -> Outside | None:
        if await self._find_kind() == "activity":
            return None
        return self._as_workflow()

    def _as_workflow(self) -> Outside:
        refuse_client()
        if self._kind == "activity":
            raise TypeError(f"{self.id} is an activity, and this applies only to workflows")
        run_id = self.run_id if self._first_run_id is None else ""
        return Outside(
            self._connection, self.id, run_id or "", self._first_run_id or "", self._may_wait
        )

    async def result(self, timeout: Duration | None = None) -> R:
        """Wait for the end. Giving up, by timeout or cancellation, leaves the work running."""
        seconds = None if timeout is None else to_span(timeout, "timeout") / SECOND
        try:
            async with asyncio.timeout(seconds):
                if self._owner is not None:
                    payloads = await self._owner.activity_result(self.id)
                    result: R = self._decode(values.first(payloads))
                    return result
                outcome = await self._ask(self.run_id or "", FIRST_WAIT_SECONDS)
                return await self._result_after(outcome)
        except TimeoutError:
            raise TimeoutError(
                f"{self.id} has not finished after {seconds:g} s; it goes on"
            ) from None

    async def _ask(self, run_id: str, patience: float) -> messages.Outcome:
        is_workflow = await self._find_kind(persist=True) == "workflow"
        ask = messages.AwaitWorkflow if is_workflow else messages.AwaitActivity
        request = ask(self._connection.namespace, self.id, run_id)
        outcome: messages.Outcome = await self._connection.call(request, patience, persist=True)
        return outcome

    async def _result_after(self, outcome: messages.Outcome) -> R:
        while outcome.value is None:
            if (wait := outcome.wait) and wait.kind != "delayed":
                topic = (outcome.type, wait.kind)
                text = "still waiting for %s (id %s): %s"
                self._connection.warn(topic, text, outcome.type, self.id, for_logs(wait.text))
            outcome = await self._ask(outcome.run_id, LATER_WAIT_SECONDS)
        if outcome.status != Status.COMPLETED:
            failure = Failure.FromString(outcome.value)
            raise failures.to_error(
                failure,
                outcome.type,
                self.id,
                outcome.attempt,
                outcome.retry_stop,
                self._kind or "",
            )
        result: R = self._decode(values.first(Payloads.FromString(outcome.value)))
        return result

    async def describe(self) -> Description:
        if workflow := await self._workflow():
            return await workflow.describe()
        if self._owner is not None:
            return await self._owner.describe_activity(self.id)
        return Description.of(await self._connection.call(self._description_request()))

    async def watch(self) -> AsyncIterator[Description]:
        """The description now, and again after each change, until the execution closes."""
        if workflow := await self._workflow():
            async for description in workflow.watch():
                yield description
            return
        self._refuse_if_owned("watch")
        request, arguments = self._description_request(), None
        while True:
            reply = await self._connection.call(request, persist=True)
            if reply.run_id:
                description = Description.of(reply)
                arguments = description.arguments if arguments is None else arguments
                yield replace(description, arguments=arguments)
                if description.closed_at:
                    return
                request = self._description_request()
                request.run_id, request.long_poll_token = reply.run_id, reply.long_poll_token
                request.include_input = False  # it can be large

    def _description_request(self) -> api.DescribeActivityExecutionRequest:
        return api.DescribeActivityExecutionRequest(
            **self._address(),
            include_heartbeat_details=True,
            include_last_failure=True,
            include_input=True,
        )

    def stream(self, stream: Stream[T], /, *, after: int | None = None) -> AsyncIterator[Chunk[T]]:
        """The chunks that follow an offset, each once and in order, until the execution closes."""
        return streams.flat(self._stream(stream, after))

    def _stream(self, stream: Stream[T], after: int | None) -> AsyncIterator[list[Chunk[T]]]:
        name, offset = Stream._checked(stream).name, streams.checked_offset(after)
        return self._chunks(name, stream._result.decode, offset, True)

    def logs(self) -> Logs:
        """What its attempts have logged, on workers that have `keep_logs`."""
        return Logs(functools.partial(self._chunks, LOGS, values.decoder(Any, "a log line"), 0))

    async def _chunks(
        self, name: str, decode: values.Decoder, after: int, waits: bool
    ) -> AsyncIterator[list[Chunk[Any]]]:
        """A workflow's activity has its share of the workflow's."""
        kind, owner = await self._find_kind(persist=waits), self._owner
        address: tuple[messages.Kind, str] = ("workflow", owner.id) if owner else (kind, self.id)
        request = ReadStreams(
            self._connection.namespace, *address, self.run_id or "", {name: after}, waits=waits
        )
        async for page in streams.pages(self._connection, request):
            for entry in page:
                if owner is None or entry.source.partition("@")[0].endswith(f":{self.id}"):
                    yield streams.unpack(entry, decode)

    async def attempts(self) -> list[Attempt]:
        """The first 5 and the latest 20 attempts that failed, and the one after them."""
        await self._refuse_if_workflow("attempts")
        address = self._connection.namespace, self.id, self.run_id or ""
        request = messages.GetAttempts(*address, self._owner.id if self._owner else "")
        return [Attempt.of(entry) for entry in (await self._connection.call(request)).entries]

    async def cancel(self, reason: str = "") -> None:
        """A workflow, or a running attempt, is asked to stop and may yet succeed."""
        if workflow := await self._workflow():
            await workflow.cancel(reason)
            return
        self._refuse_if_owned("cancel")
        await self._control(api.RequestCancelActivityExecutionRequest, reason=reason)

    async def terminate(self, reason: str = "") -> None:
        """Close it now, without waiting for a running attempt."""
        if workflow := await self._workflow():
            await workflow.terminate(reason)
            return
        self._refuse_if_owned("terminate")
        await self._control(api.TerminateActivityExecutionRequest, reason=reason)

    async def pause(self, reason: str = "") -> None:
        """Start no more attempts. An activity's running one is asked to stop.

        A workflow's code does not go on. Its running attempts finish, and signals are kept.
        """
        if workflow := await self._workflow():
            await workflow.steer(api.PauseWorkflowExecutionRequest, reason=reason)
            return
        await self._control(api.PauseActivityExecutionRequest, reason=reason)

    async def unpause(self) -> None:
        if workflow := await self._workflow():
            await workflow.steer(api.UnpauseWorkflowExecutionRequest)
            return
        await self._control(api.UnpauseActivityExecutionRequest)

    async def move(self, build: str | None) -> None:
        """Pin a workflow to a build, once that has replayed it. None undoes this."""
        await self._find_kind()
        await self._as_workflow().move("" if build is None else check_name("build", build))

    async def reset(
        self,
        *,
        keep_paused: bool = False,
        clear_heartbeat: bool = False,
        restore_options: bool = False,
        to_event: int | None = None,
    ) -> None:
        """An activity begins again at attempt 1, with no backoff.

        A workflow begins a new run: from its start, or from just before the step that has the
        event `to_event` in its history.
        """
        if to_event is not None or await self._workflow():
            if keep_paused or clear_heartbeat or restore_options:
                raise TypeError("a workflow's reset() takes only to_event")
            await self._as_workflow().reset(to_event)
            return
        await self._control(
            api.ResetActivityExecutionRequest,
            keep_paused=keep_paused,
            reset_heartbeat=clear_heartbeat,
            restore_original_options=restore_options,
        )

    async def resume(self, *, force: bool = False) -> None:
        """Go on from where it failed, as a new run that this handle then stands for.

        An activity keeps its input, options, limits, idempotency key and heartbeat's progress.
        A workflow's finished steps keep their results. If it began steps after the failure, which
        may have undone earlier ones, this needs `force`.
        """
        if workflow := await self._workflow():
            run_id = await workflow.resume(force)
        else:
            self._refuse_if_owned("resume")
            request = ResumeActivity(
                self._connection.namespace, self.id, self.run_id or "", unique_id()
            )
            run_id = (await self._connection.call(request)).run_id
        self.run_id = self.run_id and run_id

    async def update_options(self, **changes: Unpack[EditableOptions]) -> None:
        options.check(changes, options.MASK_PATHS)
        if not changes:
            raise TypeError("update_options() needs at least one option")
        await self._refuse_if_workflow("update_options")
        await self._control(
            api.UpdateActivityExecutionOptionsRequest,
            activity_options=options.to_options(changes).to_proto(),
            update_mask=FieldMask(paths=[options.MASK_PATHS[name] for name in changes]),
        )

    async def delete(self) -> None:
        """Remove every trace of it, ending it first if it is open."""
        if workflow := await self._workflow():
            await workflow.delete()
            return
        self._refuse_if_owned("delete")
        await self._connection.call(api.DeleteActivityExecutionRequest(**self._address()))

    @overload
    async def signal(self, signal: Signal[None], /) -> None: ...
    @overload
    async def signal(self, signal: Signal[T], value: T, /) -> None: ...
    async def signal(self, signal: Signal[Any], value: Any = None, /) -> None:
        """Once this returns, the signal is in the workflow's history."""
        await self._as_workflow().signal(signal, value)

    async def query(self, query: Query[T], /, *args: Any) -> T:
        answer: T = await self._as_workflow().query(query, args)
        return answer

    async def update(self, update: Update[T, Out], value: T, /, *, id: str | None = None) -> Out:
        """Gives the handler's result. Updates that share an `id` take effect once."""
        result: Out = await self._as_workflow().update(update, value, id)
        return result

    async def history(self) -> History:
        return History(await self._as_workflow().events())

    def activity(self, id: str, *, returns: Any = Any) -> "Handle[Any]":
        """One of this workflow's activities. `describe()` lists the open ones."""
        run_id = self.run_id if self._first_run_id is None else None
        decode = values.decoder(returns, f"the result of {check_name('the id', id)}")
        handle: Handle[Any] = Handle(self._connection, id, run_id, decode, "activity")
        handle._owner = self._as_workflow()
        return handle

    async def _refuse_if_workflow(self, verb: str) -> None:
        if await self._workflow():
            raise TypeError(f"{self.id} is a workflow; use handle.activity(id).{verb}()")

    def _refuse_if_owned(self, verb: str) -> None:
        if self._owner is not None:
            raise WrongState(f"{self.id} belongs to the workflow {self._owner.id}; {verb} that")

    async def _control(self, request_type: Any, **fields: Any) -> None:
        sender = {"identity": self._connection.identity, "request_id": unique_id()}
        if self._owner is not None:
            sender["workflow_id"] = self._owner.id
        await self._connection.call(request_type(**self._address(), **sender, **fields))

    def _address(self) -> dict[str, Any]:
        namespace = self._connection.namespace
        return {"namespace": namespace, "activity_id": self.id, "run_id": self.run_id or ""}
