"""A client's calls about one workflow, behind `Handle`."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from temporalio.api.common.v1 import Payloads, WorkflowExecution
from temporalio.api.enums.v1 import UpdateWorkflowExecutionLifecycleStage as Stage
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice import v1 as api

from perdure.core import failures as engine_failures
from perdure.core.errors import NotFound, Refusal, WrongState
from perdure.protocol import messages
from perdure.protocol.builds import MoveWorkflow
from perdure.protocol.insight import InspectActivity
from perdure.protocol.resuming import Resumed, ResumeWorkflow
from perdure.sdk.client import history
from perdure.sdk.client.connection import (
    FIRST_WAIT_SECONDS,
    LATER_WAIT_SECONDS,
    Connection,
    unique_id,
)
from perdure.sdk.client.views import Description, Status
from perdure.sdk.converter import failures, values
from perdure.sdk.definitions.failure import arguments_of
from perdure.sdk.errors import for_logs
from perdure.sdk.workflow.messages import Query, Signal, Update

_ACCEPTED = Stage.UPDATE_WORKFLOW_EXECUTION_LIFECYCLE_STAGE_ACCEPTED
_COMPLETED = Stage.UPDATE_WORKFLOW_EXECUTION_LIFECYCLE_STAGE_COMPLETED
_NO_WAIT = 0.001

_TASK_ENDS = {f"workflow_task_{how}_event_attributes" for how in ("completed", "failed")}


class Outside:
    """Without a run id it follows the id's latest run, as a workflow continues or retries."""

    def __init__(
        self, connection: Connection, id: str, run_id: str, first_run_id: str, may_wait: bool
    ) -> None:
        """It `may_wait` if it is debounced. The id's latest run is then an earlier caller's."""
        self._may_wait = may_wait
        self._connection = connection
        self._execution = WorkflowExecution(workflow_id=id, run_id=run_id)
        self._chain = {"first_execution_run_id": first_run_id}
        self.id = id

    async def _check_begun(self) -> None:
        if self._may_wait:
            first = self._chain["first_execution_run_id"]
            with suppress(NotFound):  # retention has removed it, and its chain goes on
                await self._connection.call(
                    api.DescribeWorkflowExecutionRequest(
                        namespace=self._connection.namespace,
                        execution=WorkflowExecution(workflow_id=self.id, run_id=first),
                    )
                )
            self._may_wait = False

    async def _call(self, request_type: Any, **fields: Any) -> Any:
        await self._check_begun()
        known = request_type.DESCRIPTOR.fields_by_name
        usual = self._chain | {
            "namespace": self._connection.namespace,
            "identity": self._connection.identity,
            "request_id": unique_id(),
            "execution": self._execution,
            "workflow_execution": self._execution,
        }
        fields = {name: value for name, value in usual.items() if name in known} | fields
        return await self._connection.call(request_type(**fields))

    async def steer(self, request_type: Any, **fields: Any) -> None:
        await self._call(request_type, workflow_id=self.id, run_id=self._execution.run_id, **fields)

    async def move(self, build: str) -> None:
        await self._check_begun()
        address = self._connection.namespace, self.id, self._execution.run_id
        await self._connection.call(MoveWorkflow(*address, build))

    async def signal(self, signal: Signal[Any], value: Any) -> None:
        input = Signal._checked(signal)._encode(value)
        await self._call(api.SignalWorkflowExecutionRequest, signal_name=signal.name, input=input)

    async def query(self, query: Query[Any], args: Sequence[Any]) -> Any:
        name, input = Query._checked(query).name, Payloads()
        for value in args:
            values.add(input, value, f"an argument of {query!r}")
        asked = {"query_type": name, "query_args": input}
        with self._explaining(f"the query {name}", "no worker has answered; is one running?"):
            reply = await self._call(api.QueryWorkflowRequest, query=asked)
        return query._result.decode(values.first(reply.query_result))

    async def update(self, update: Update[Any, Any], value: Any, id: str | None) -> Any:
        request = {
            "meta": {"update_id": id or unique_id(), "identity": self._connection.identity},
            "input": {"name": Update._checked(update).name, "args": update._encode(value)},
        }
        with self._explaining(f"the update {update.name}"):
            outcome = await self._outcome_of_update(update.name, request)
        if outcome.HasField("failure"):
            raise failures.to_error(outcome.failure, update.name, self.id, 1, 0)
        return update._result.decode(values.first(outcome.success))

    async def _outcome_of_update(self, name: str, request: dict[str, Any]) -> Any:
        policy = {"lifecycle_stage": _COMPLETED}
        while True:
            reply = await self._call(
                api.UpdateWorkflowExecutionRequest, request=request, wait_policy=policy
            )
            if reply.stage >= _ACCEPTED:
                break
            text = "still waiting for a worker to take the update %s of %s"
            self._connection.warn((Update, name), text, name, self.id)
        accepted = {"update_ref": reply.update_ref, "wait_policy": policy}
        while not reply.HasField("outcome"):
            reply = await self._call(api.PollWorkflowExecutionUpdateRequest, **accepted)
        return reply.outcome

    @contextmanager
    def _explaining(self, what: str, otherwise: str = "") -> Iterator[None]:
        """Logs why, if the block lasts. A quick one costs only a timer."""

        async def explain() -> None:
            with suppress(Refusal):  # the call itself reports it
                while True:
                    if why := await self._trouble(self._execution.run_id) or otherwise:
                        text = "still waiting for %s of %s: %s"
                        self._connection.warn(what, text, what, self.id, for_logs(why))
                    await asyncio.sleep(LATER_WAIT_SECONDS)

        loop = asyncio.get_running_loop()
        pending: list[asyncio.TimerHandle | asyncio.Task[None]] = [
            loop.call_later(FIRST_WAIT_SECONDS, lambda: pending.append(loop.create_task(explain())))
        ]
        try:
            yield
        finally:
            pending[-1].cancel()

    async def _trouble(self, run_id: str) -> str | None:
        request = messages.AwaitWorkflow(self._connection.namespace, self.id, run_id)
        wait = (await self._connection.call(request, _NO_WAIT)).wait
        return wait.text if wait else None

    async def cancel(self, reason: str) -> None:
        await self._call(api.RequestCancelWorkflowExecutionRequest, reason=reason)

    async def terminate(self, reason: str) -> None:
        await self._call(api.TerminateWorkflowExecutionRequest, reason=reason)

    async def delete(self) -> None:
        await self._call(api.DeleteWorkflowExecutionRequest)

    async def reset(self, to_event: int | None) -> None:
        events = await self.events()
        # With the failed ones, since a reset's run has one of those where it was reset.
        ends = [event.event_id for event in events if event.WhichOneof("attributes") in _TASK_ENDS]
        if not ends:
            raise WrongState(f"{self.id} has not begun, so there is nothing to reset")
        # A step's event comes after the end of the task that asked for it.
        point = max((end for end in ends if end <= (to_event or 0)), default=ends[0])
        await self._call(api.ResetWorkflowExecutionRequest, workflow_task_finish_event_id=point)

    async def resume(self, force: bool) -> str:
        await self._check_begun()
        address = self._connection.namespace, self.id, self._execution.run_id
        reply: Resumed = await self._connection.call(ResumeWorkflow(*address, force, unique_id()))
        return reply.run_id

    async def events(self) -> list[HistoryEvent]:
        await self._check_begun()
        return await history.read(self._connection, self._execution)

    async def describe(self) -> Description:
        reply = await self._call(api.DescribeWorkflowExecutionRequest)
        run = reply.workflow_execution_info.execution
        page = await self._call(
            api.GetWorkflowExecutionHistoryRequest, execution=run, maximum_page_size=1
        )
        address = self._connection.namespace, self.id, run.run_id
        notes = await self._connection.call(messages.GetNotes(*address))
        return Description.of_workflow(reply, page.history.events[0], notes)

    async def watch(self) -> AsyncIterator[Description]:
        await self._check_begun()
        last = None
        while last is None or last.closed_at is None or self._goes_on(last):
            async for _ in history.pages(self._connection, self._execution, wait_new_event=True):
                if (description := await self.describe()) != last:
                    yield (last := description)

    def _goes_on(self, last: Description) -> bool:
        return last.status is Status.CONTINUED_AS_NEW and not self._execution.run_id

    async def describe_activity(self, id: str) -> Description:
        for activity in (await self.describe()).activities:
            if activity.id == id:
                request = InspectActivity(self._connection.namespace, id, activity.run_id, self.id)
                input = (await self._connection.call(request)).description.input
                return replace(activity, arguments=arguments_of(input.payloads))
        raise NotFound(f"{self.id} has no open activity {id!r}; closed ones are in its history")

    async def activity_result(self, id: str) -> Payloads:
        """From history, where it stays after the activity closes. An id means its latest use."""
        await self._check_begun()
        name, scheduled_id, attempt, latest_id = "", 0, 1, 0
        async for page in history.pages(self._connection, self._execution):
            for event in page:
                if event.activity_task_scheduled_event_attributes.activity_id == id:
                    latest_id = event.event_id
        async for page in history.pages(self._connection, self._execution, wait_new_event=True):
            for event in (one for one in page if one.event_id >= latest_id):
                field = event.WhichOneof("attributes") or "event_id"
                about = getattr(event, field)
                if field == "activity_task_scheduled_event_attributes" and about.activity_id == id:
                    name, scheduled_id = about.activity_type.name, event.event_id
                elif getattr(about, "scheduled_event_id", None) != scheduled_id:
                    continue
                elif field == "activity_task_started_event_attributes":
                    attempt = about.attempt
                elif field == "activity_task_completed_event_attributes":
                    result: Payloads = about.result
                    return result
                elif field == "activity_task_canceled_event_attributes":
                    raise failures.to_error(engine_failures.canceled(b"", ""), name, id, attempt, 0)
                elif hasattr(about, "failure"):
                    raise failures.to_error(about.failure, name, id, attempt, about.retry_state)
        raise NotFound(f"{self.id} closed with no outcome of an activity {id!r}")
