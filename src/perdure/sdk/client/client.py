"""The client: start work, find it, and manage where it runs."""

import asyncio
import builtins
import os
from collections.abc import AsyncIterator, Iterable, Sequence
from contextvars import ContextVar
from types import TracebackType
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeVar, overload

from temporalio.api.common.v1 import Header
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest
from temporalio.api.workflowservice import v1 as api

from perdure import runtime
from perdure.core.errors import AlreadyExists, Unavailable
from perdure.core.limits import check_name
from perdure.core.namespace import DEFAULT_NAMESPACE
from perdure.core.time import SECOND
from perdure.protocol import messages
from perdure.protocol.builds import GetWorkers, ListBuilds, PromoteBuild
from perdure.protocol.calls import Transport
from perdure.protocol.limits import ListLimits, SetLimit
from perdure.protocol.messages import Kind
from perdure.protocol.schedules import DefineSchedule
from perdure.sdk.client import operations, starting
from perdure.sdk.client.builds import BuildInfo, WorkerInfo, retire
from perdure.sdk.client.codec import Codec, find_codec
from perdure.sdk.client.codec_connection import CodecConnection
from perdure.sdk.client.completion import Completion
from perdure.sdk.client.connection import FIRST_WAIT_SECONDS, Connection
from perdure.sdk.client.handle import Handle
from perdure.sdk.client.many import Many
from perdure.sdk.client.resuming import ResumeReport, resume_all
from perdure.sdk.client.schedule_handle import ScheduleHandle, definition, list_schedules
from perdure.sdk.client.schedule_views import ScheduleSummary
from perdure.sdk.client.transactions import Transaction
from perdure.sdk.client.views import Summary
from perdure.sdk.converter import values
from perdure.sdk.definitions import labels, options
from perdure.sdk.definitions.carrying import Carry
from perdure.sdk.definitions.functions import Function, Operation, check_function
from perdure.sdk.definitions.items import Item
from perdure.sdk.definitions.limit import LimitInfo
from perdure.sdk.definitions.options import DEFAULT_QUEUE
from perdure.sdk.definitions.schedule import Schedule
from perdure.sdk.durations import Duration, to_span
from perdure.sdk.event_loop.loop import refuse_client
from perdure.sdk.telemetry import tracing

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")


def connect(
    url: str | os.PathLike[str] | None = None,
    *,
    namespace: str = DEFAULT_NAMESPACE,
    retry_for: Duration = 60,
    api_key: str | None = None,
    tls: runtime.Tls | None = None,
    codec: Codec | str | None = None,
    carry: Iterable[ContextVar[Any]] = (),
) -> "Client":
    """A client of a SQLite file, `postgresql://...` or `grpc://host:port`, for `async with`.

    The URL defaults to `PERDURE_URL`, then `perdure.db`. While the server is away, a call is sent
    again for `retry_for`; waits for a result go on until it returns. `api_key` defaults to
    `PERDURE_API_KEY`, and `tls` names the certificates for a `grpcs://` URL. `codec` encrypts
    values; it can be named as `module:attribute`, and defaults to `PERDURE_CODEC`. The context
    variables in `carry` go with each call, and this client's workers restore them.
    """
    url = runtime.default_url() if url is None else url
    transport = runtime.transport_for(url, api_key=api_key, tls=tls)
    return Client(
        transport, namespace=namespace, retry_for=retry_for, codec=find_codec(codec), carry=carry
    )


class Client:
    def __init__(
        self,
        transport: Transport,
        *,
        namespace: str = DEFAULT_NAMESPACE,
        retry_for: Duration = 60,
        codec: Codec | None = None,
        carry: Iterable[ContextVar[Any]] = (),
    ) -> None:
        seconds = to_span(retry_for, "retry_for", zero_ok=True) / SECOND
        self._connection = (
            Connection(transport, namespace, seconds)
            if codec is None
            else CodecConnection(transport, namespace, seconds, codec)
        )
        self._connection.carry = Carry(carry)
        self.namespace = namespace

    async def __aenter__(self) -> Self:
        await self._connection.open()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        await asyncio.to_thread(self._connection.close)

    if not TYPE_CHECKING:  # so that type checkers still report the mistake

        def __enter__(self, *_):
            raise TypeError("write `async with perdure.connect()`, or use perdure.connect_sync()")

        __exit__ = __enter__

    async def run(self, function: Function[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Start it and wait for its result. It goes on even if this caller does not."""
        given = getattr(function, "given", ())
        if isinstance(function, Operation):
            refuse_client()
            result: R = await operations.run(self._connection, function, args, kwargs)
            return result
        if "signal" in given or "debounce" in given:
            return await (await self.start(function, *args, **kwargs))
        request, handle = self._prepare("run", function, args, kwargs)
        run = messages.RunWorkflow if function.kind == "workflow" else messages.RunActivity
        try:
            outcome = await self._connection.call(run(request), FIRST_WAIT_SECONDS)
        except (AlreadyExists, Unavailable) as refusal:
            handle.run_id = _existing_run(function, handle.id, refusal)
            return await handle.result()
        return await handle._result_after(outcome)

    async def start(
        self, function: Function[P, R], /, *args: P.args, **kwargs: P.kwargs
    ) -> Handle[R]:
        """Start it. Once this returns, it is on disk and will run."""
        request, handle = self._prepare("start", function, args, kwargs)
        await self._start(function, request, handle)
        return handle

    @overload
    async def start_many(
        self, function: Function[[T], R], items: Iterable[T], /
    ) -> builtins.list[Handle[R]]: ...
    @overload
    async def start_many(
        self, function: Function[..., R], items: Iterable[Item], /
    ) -> builtins.list[Handle[R]]: ...
    async def start_many(
        self, function: Function[..., R], items: Iterable[Any], /
    ) -> builtins.list[Handle[R]]:
        """Start it for each item, which is its one argument or a `perdure.call(...)`.

        The handles are in the order of the items. Once this returns, all are on disk.
        """
        refuse_client()
        check_function(function, "start_many")
        operations.refuse(function, "start_many")
        self._add_context(header := Header(), function, "")
        return await Many(self._connection, self._prepare, self._start).start(
            function, items, header
        )

    async def _start(self, function: Function[..., Any], request: Any, handle: Handle[Any]) -> None:
        is_new = False
        try:
            reply = await self._connection.call(request)
            handle.run_id, is_new = reply.run_id, reply.started
        except (AlreadyExists, Unavailable) as refusal:
            handle.run_id = _existing_run(function, handle.id, refusal)
        if function.kind == "workflow":
            handle._first_run_id = handle.run_id if is_new else ""
            handle._may_wait = function.given.get("debounce") is not None

    def within(self, connection: Any) -> Transaction:
        """For starts that are part of the transaction on the application's own async connection.

        That is one of asyncpg, psycopg or SQLAlchemy, to the database that Perdure is in.
        """
        return Transaction(self, connection)

    def _prepare(
        self, verb: str, function: Function[..., R], args: Any, kwargs: Any
    ) -> tuple[Any, Handle[R]]:
        refuse_client()
        check_function(function, verb)
        operations.refuse(function, verb)
        request, id = starting.request_for(self._connection, function, args, kwargs)
        if verb == "schedule":
            self._connection.carry.add_to(request.header)
        else:
            self._add_context(request.header, function, id)
        return request, Handle(self._connection, id, None, function.signature.result, function.kind)

    def _add_context(self, header: Header, function: Function[..., Any], id: str) -> None:
        if (carry := self._connection.carry).variables:
            carry.add_to(header)
        if spans := tracing.spans():
            spans.note_start(header, function.kind, function.name, id)

    @overload
    def handle(
        self, id: str, *, run_id: str | None = None, kind: Kind | None = None, returns: type[R]
    ) -> Handle[R]: ...
    @overload
    def handle(
        self, id: str, *, run_id: str | None = None, kind: Kind | None = None, returns: Any = Any
    ) -> Handle[Any]: ...
    def handle(
        self, id: str, *, run_id: str | None = None, kind: Kind | None = None, returns: Any = Any
    ) -> Handle[Any]:
        """Work that was started earlier, by any program. `kind` is for an id that both have."""
        decode = values.decoder(returns, f"the result of {check_name('the id', id)}")
        return Handle(self._connection, id, run_id, decode, _checked(kind))

    def completion(
        self,
        token: bytes | str | None = None,
        *,
        id: str | None = None,
        workflow_id: str | None = None,
    ) -> Completion:
        """One attempt by its task token, or whichever attempt of an id is running.

        With `workflow_id`, the id is that of one of the workflow's activities.
        """
        if (token is None) == (id is None):
            raise TypeError("completion() takes either a task token or id=...")
        if workflow_id is not None:
            if id is None:
                raise TypeError("workflow_id goes with id=..., since a token names its workflow")
            check_name("workflow id", workflow_id)  # an empty one would mean a standalone activity
        raw = token.encode() if isinstance(token, str) else token
        return Completion(self._connection, raw, id or "", workflow_id=workflow_id or "")

    async def list(self, filter: str = "", *, kind: Kind | None = None) -> AsyncIterator[Summary]:
        """Open executions first, newest first; then closed ones, latest first."""
        refuse_client()
        token = b""
        while True:
            request = messages.ListExecutions(self.namespace, filter, token, kind=_checked(kind))
            page: messages.Executions = await self._connection.call(request)
            for entry in page.entries:
                yield Summary.of(entry)
            if not (token := page.next_page_token):
                return

    async def count(self, filter: str = "", *, kind: Kind | None = None) -> int:
        refuse_client()
        request = messages.CountExecutions(self.namespace, filter, _checked(kind))
        counts: messages.Counts = await self._connection.call(request)
        return sum(counts.by_status.values())

    async def resume(
        self, filter: str, *, kind: Kind | None = None, per_second: float = 100
    ) -> ResumeReport:
        """Resume all that the filter finds. Unless it names a status, that is those that have
        failed or timed out. The engine does it, and goes on even if this caller does not."""
        refuse_client()
        return await resume_all(self._connection, filter, _checked(kind), per_second)

    async def schedule(
        self, when: Schedule, function: Function[P, Any], /, *args: P.args, **kwargs: P.kwargs
    ) -> ScheduleHandle:
        """Start it at the schedule's times. This replaces a schedule that has the same id."""
        if not isinstance(when, Schedule):
            raise TypeError('schedule() takes a Schedule first: schedule(Schedule("id", ...), f)')
        request, _ = self._prepare("schedule", function, args, kwargs)
        await self._connection.call(DefineSchedule(definition(when, function, request)))
        return self.schedule_handle(when.id)

    def schedule_handle(self, id: str) -> ScheduleHandle:
        return ScheduleHandle(self._connection, check_name("the schedule's id", id))

    def schedules(self, filter: str = "") -> AsyncIterator[ScheduleSummary]:
        return list_schedules(self._connection, filter)

    async def limit_queue(self, queue: str = DEFAULT_QUEUE, *, per_second: float | None) -> None:
        """Limit how many attempts a second start from a queue, over all workers. None lifts it."""
        request = api.UpdateTaskQueueConfigRequest(
            namespace=self.namespace,
            identity=self._connection.identity,
            task_queue=queue,
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
        )
        request.update_queue_rate_limit.SetInParent()
        if per_second is not None:
            request.update_queue_rate_limit.rate_limit.requests_per_second = per_second
        await self._connection.call(request)

    async def set_retention(self, period: Duration | None) -> None:
        """Remove this namespace's executions that long after they close. None keeps them."""
        request = api.UpdateNamespaceRequest(namespace=self.namespace)
        span = 0 if period is None else to_span(period, "period")
        request.config.workflow_execution_retention_ttl.FromMicroseconds(span)
        await self._connection.call(request)

    async def limits(self) -> Sequence[LimitInfo]:
        reply = await self._connection.call(ListLimits(self.namespace))
        return [LimitInfo.of(state) for state in reply.entries]

    async def set_limit(
        self,
        name: str,
        *,
        concurrent: int | None = None,
        rate: int | None = None,
        per: Duration = 1,
    ) -> None:
        """Override the code's limit of this name, or limit the activity type of this name."""
        if concurrent is None and rate is None:
            raise TypeError("set_limit() needs concurrent=, rate= or both; see also clear_limit()")
        seconds = to_span(per, "per") / SECOND
        await self._connection.call(SetLimit(self.namespace, name, concurrent, rate, seconds))

    async def clear_limit(self, name: str) -> None:
        """Undo `set_limit`, so that the code's limit applies again, if it has one."""
        await self._connection.call(SetLimit(self.namespace, name))

    async def workers(self) -> Sequence[WorkerInfo]:
        reply = await self._connection.call(GetWorkers(self.namespace))
        return [WorkerInfo.of(one) for one in reply.entries]

    async def builds(self) -> Sequence[BuildInfo]:
        """The newest first."""
        reply = await self._connection.call(ListBuilds(self.namespace))
        return [BuildInfo.of(one) for one in reply.entries]

    async def promote_build(self, name: str, *, percent: float = 100) -> None:
        """Make it the current build, or give it a share of the work. 0 ends its ramp."""
        await self._connection.call(
            PromoteBuild(self.namespace, check_name("build", name), percent)
        )

    async def prefer_newest_build(self) -> None:
        """Undo every promotion, so that each new build gets work as soon as it has a worker."""
        await self._connection.call(PromoteBuild(self.namespace))

    async def wait_for_build(self, name: str, timeout: Duration | None = None) -> None:
        """Until its workers can be stopped. From now on it gets no work that others can do."""
        seconds = None if timeout is None else to_span(timeout, "timeout") / SECOND
        await retire(self._connection, name, seconds)

    async def add_search_attribute(self, name: str, type: labels.AttributeType) -> None:
        """Define one, unless this namespace has it, for starts to carry and filters to test."""
        defined = {name: labels.indexed_type(type)}
        await self._connection.call(
            AddSearchAttributesRequest(namespace=self.namespace, search_attributes=defined)
        )

    async def create_namespace(self) -> None:
        """Create this client's namespace, unless it exists."""
        try:
            await self._connection.call(api.RegisterNamespaceRequest(namespace=self.namespace))
        except AlreadyExists:
            return


def _checked(kind: Kind | None) -> Kind | None:
    if kind is not None:
        options.check({"kind": kind}, ["kind"])
    return kind


def _existing_run(function: Function[..., Any], id: str, refusal: Exception) -> str:
    """The run that a refused start makes do with. If there is none, this raises the refusal."""
    if not isinstance(refusal, AlreadyExists):
        refusal.add_note(f"{function.name} may have started all the same, with the id {id}.")
    elif function.given.get("if_exists", "fail") == "fail":
        refusal.add_note('To wait for that run instead, pass the option if_exists="attach".')
    else:
        return str(getattr(refusal.detail, "run_id", ""))
    raise refusal
