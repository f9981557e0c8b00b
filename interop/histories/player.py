"""Takes the steps of one trace on one server, over raw gRPC."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Coroutine
from typing import Any

import grpc
from google.protobuf.message import Message
from temporalio.api.enums import v1 as enums
from temporalio.api.workflowservice import v1 as api

from interop.histories import steps
from interop.histories.facts import Normaliser
from interop.histories.run import Run
from interop.histories.steps import Step
from interop.traces.dice import Fields, payload
from interop.traces.facts import Facts, Reply
from interop.traces.player import GAP_SECONDS, MADE_UP_RUNS, MADE_UP_TOKENS, look_up
from interop.traces.timers import seconds

Task = api.PollWorkflowTaskQueueResponse
ADMITTED = (
    enums.UpdateWorkflowExecutionLifecycleStage.UPDATE_WORKFLOW_EXECUTION_LIFECYCLE_STAGE_ADMITTED
)
WORKER = "sam"
LONG_CALL_SECONDS = 70
# Temporal refuses to replace a run that is younger than this.
YOUTH_SECONDS = 1.05


def sticky_queue(workflow: str) -> Fields:
    return {
        "name": f"{workflow}-sticky",
        "kind": enums.TaskQueueKind.TASK_QUEUE_KIND_STICKY,
        "normal_name": workflow,
    }


class Player:
    """Each workflow id has a task queue of that name, and so has each activity."""

    def __init__(self, channel: grpc.aio.Channel, workflows: list[str], pause: float) -> None:
        self._service = api.WorkflowServiceStub(channel)
        self._workflows = workflows
        self._pause = pause
        self._patience = 10 * pause
        self._normaliser = Normaliser()
        self._tokens: dict[tuple[str, str], list[bytes]] = defaultdict(list)
        self._run_ids: dict[str, list[str]] = defaultdict(list)
        self._received: dict[str, Reply] = {}
        self._background: list[asyncio.Task[Any]] = []
        self.runs: dict[str, Run] = {}
        self.tasks: dict[str, Task] = {}
        # Queries and updates that have yet to be answered.
        self.calls: dict[asyncio.Task[Reply], Step] = {}
        # Temporal uses a sticky queue only while somebody polls it.
        for workflow in workflows:
            self._spawn(self._poll_sticky_queue(workflow))

    def close(self) -> None:
        for task in self._background:
            task.cancel()

    def holds_token(self, workflow: str, activity: str) -> bool:
        return bool(self._tokens[workflow, activity])

    async def take(self, step: Step) -> Facts:
        """Gives the facts of the reply, of whatever else arrived, and of every run afterwards."""
        self._normaliser.step_times.append(time.time())
        await asyncio.sleep(GAP_SECONDS)
        self._received = {}
        self._received["reply"] = await self._send(step)
        await asyncio.sleep(2 * self._pause if step.pauses else GAP_SECONDS)
        replaced = await self._settle()
        for run in self.runs.values():
            if run.id not in self._normaliser.runs:
                self._normaliser.runs.append(run.id)
                self._run_ids[run.info.execution.workflow_id].append(run.id)
        facts: Facts = {}
        for name, reply in self._received.items():
            facts |= self._normaliser.facts(name, reply)
        for name, run in (self.runs | replaced).items():
            facts |= self._normaliser.run_facts(name, run)
        return facts

    async def _send(self, step: Step) -> Reply:
        fields = dict(step.fields)
        if answer := fields.pop("query_results", None):
            # Each server makes up its own ids for the queries of a task.
            fields["query_results"] = dict.fromkeys(self.tasks[step.workflow].queries, answer)
        if step.token:
            tokens = self._tokens[step.workflow, step.activity]
            fields["task_token"] = look_up(step.token, tokens, MADE_UP_TOKENS)
        if step.run:
            fields["run_id"] = look_up(step.run, self._run_ids[step.workflow], MADE_UP_RUNS)
        if step.method in (steps.QUERY, steps.UPDATE):
            self.calls[self._spawn(self._ask(step.method, step.workflow, fields))] = step
            await asyncio.sleep(self._pause / 3)
            return api.QueryWorkflowResponse()
        if step.method in (steps.START, steps.SIGNAL_WITH_START) and step.workflow in self.runs:
            born = seconds(self.runs[step.workflow].info.start_time)
            await asyncio.sleep(born + YOUTH_SECONDS - time.time())
        reply = await self._call(step.method, step.workflow, **fields)
        self._keep_tasks(step.workflow, reply)
        if self.calls and step.method == steps.COMPLETE_TASK and "query_results" in fields:
            await asyncio.wait(self.calls, timeout=self._patience)
        return reply

    def _keep_tasks(self, workflow: str, reply: Reply) -> None:
        if isinstance(reply, api.StartWorkflowExecutionResponse):
            self._keep_tasks(workflow, reply.eager_workflow_task)
        elif isinstance(reply, api.RespondWorkflowTaskCompletedResponse):
            for task in (reply.workflow_task, *reply.activity_tasks):
                self._keep_tasks(workflow, task)
        elif token := getattr(reply, "task_token", None):
            self._tokens[workflow, getattr(reply, "activity_id", "")].append(token)
            if isinstance(reply, Task):
                self.tasks[workflow] = reply

    async def _poll_sticky_queue(self, workflow: str) -> None:
        while True:
            # Given the normal queue's name, Temporal would hand this poll that queue's tasks too.
            await self._poll(workflow, "sticky_task", sticky_queue(workflow) | {"normal_name": ""})

    async def _poll(self, workflow: str, name: str, queue: Fields) -> None:
        task = await self._call(
            steps.POLL_TASK, workflow, LONG_CALL_SECONDS, task_queue=queue, identity=WORKER
        )
        if not isinstance(task, Task):
            await asyncio.sleep(self._pause)
        elif task.task_token:
            self._received[f"{name}[{workflow}]"] = task
            if not task.HasField("query"):
                self._keep_tasks(workflow, task)
                return
            await self._call(
                "RespondQueryTaskCompleted",
                workflow,
                task_token=task.task_token,
                completed_type=2 if task.query.query_type == "broken" else 1,
                query_result={"payloads": [payload(b"7")]},
                error_message="no such query",
            )

    async def _ask(self, method: str, workflow: str, fields: Fields) -> Reply:
        while True:
            reply = await self._call(method, workflow, LONG_CALL_SECONDS, **fields)
            if getattr(reply, "stage", None) != ADMITTED:
                return reply

    async def _settle(self) -> dict[str, Run]:
        """Waits for the server's background work. Gives the runs that this step replaced."""
        deadline, before = time.time() + self._patience, self.runs
        while True:
            latest = {name: await self._read(name) for name in self._workflows}
            self.runs = {name: run for name, run in latest.items() if run}
            replaced = {
                f"{name} before": earlier
                for name, run in before.items()
                if run.id != self.runs[name].id and (earlier := await self._read(name, run.id))
            }
            awaited = [
                what for run in (self.runs | replaced).values() for what in run.awaited(self.runs)
            ]
            awaited += [
                name for name, run in self.runs.items() if self._task_is_in_transit(name, run)
            ]
            awaited += [s.method for c, s in list(self.calls.items()) if await self._is_due(c, s)]
            if not awaited:
                return replaced
            if time.time() > deadline:
                self._received[f"still waiting for {awaited[0]}"] = Task()
                return replaced
            await asyncio.sleep(self._pause / 5)

    def _task_is_in_transit(self, workflow: str, run: Run) -> bool:
        held = self.tasks.get(workflow, Task())
        return run.task_is_started and held.started_time != run.task.started_time

    async def _is_due(self, call: asyncio.Task[Reply], step: Step) -> bool:
        """Collects the answer to a query or update. Says whether there is reason to look again."""
        if not call.done():
            run = self.runs.get(step.workflow)
            if step.method == steps.UPDATE:
                reference = {
                    "workflow_execution": {"workflow_id": step.workflow},
                    "update_id": step.fields["request"]["meta"]["update_id"],
                }
                state = await self._call("PollWorkflowExecutionUpdate", "", update_ref=reference)
                return not (run and run.has_task and getattr(state, "stage", None) == ADMITTED)
            if run and run.has_task:
                return False
            if not (await asyncio.wait([call], timeout=self._pause / 2))[0]:
                poll = self._spawn(self._poll(step.workflow, "query_task", {"name": step.workflow}))
                await asyncio.wait([call], timeout=self._patience)
                poll.cancel()
            return True
        self._received[f"{step.method}[{step.workflow}]"] = call.result()
        del self.calls[call]
        return False

    async def _read(self, workflow: str, run_id: str = "") -> Run | None:
        while True:
            described = await self._call("DescribeWorkflowExecution", workflow, run_id=run_id)
            if not isinstance(described, Message):
                return None
            info = described.workflow_execution_info
            history = await self._call(
                "GetWorkflowExecutionHistory", workflow, run_id=info.execution.run_id
            )
            events = list(history.history.events)
            again = await self._call("DescribeWorkflowExecution", workflow, run_id=run_id)
            if getattr(again, "workflow_execution_info", None) == info:
                return Run(again, events)

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        self._background.append(asyncio.create_task(work))
        return self._background[-1]

    async def _call(
        self, method: str, workflow: str, timeout: float = 0, run_id: str = "", **fields: Any
    ) -> Reply:
        request = getattr(api, f"{method}Request")
        execution = {"workflow_id": workflow, "run_id": run_id}
        usual = {"namespace": "default", "task_queue": {"name": workflow}, **execution}
        usual |= {"execution": execution, "workflow_execution": execution}
        usual = {key: usual[key] for key in usual.keys() & request.DESCRIPTOR.fields_by_name.keys()}
        try:
            return await getattr(self._service, method)(
                request(**usual | fields), timeout=timeout or self._patience
            )
        except grpc.aio.AioRpcError as error:
            return error
