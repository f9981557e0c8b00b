"""Nexus operations, whose handlers answer at once or start work that calls back."""

from temporalio.api.operatorservice import v1 as operator
from temporalio.api.workflowservice import v1 as api

from perdure.core.activity.state import Activity
from perdure.core.errors import AlreadyExists, NotFound
from perdure.core.nexus.state import Delivery, Operation, Status
from perdure.core.workflow.state import Status as WorkflowStatus
from perdure.core.workflow.state import Workflow
from tests.harness import NAMESPACE, every, payload, payloads, start_request
from tests.simulation import histories
from tests.simulation.deciders import QUEUE, TASK_TIMEOUT, Decider
from tests.simulation.workers import TIMEOUT_SECONDS
from tests.simulation.world import Feature

_HERE = {"namespace": NAMESPACE}


class Nexus(Feature):
    def begin(self):
        self._runs, self._queue = [], self.world.workers.queue()
        Decider(self.world, "nexus-sticky")
        self.world.spawn(self._set_up(), is_caller=True)

    async def _set_up(self):
        world, target = self.world, {"worker": {"task_queue": "handlers", **_HERE}}
        create = operator.CreateNexusEndpointRequest(spec={"name": "billing", "target": target})
        await world.call(create, AlreadyExists)
        for _ in range(2):
            world.spawn(self._poll())
        for number in range(self.chance.randint(1, 3)):
            call = self.chance.choice([self._call_alone, self._call_from_workflow])
            world.spawn(call(f"nexus{number}"), is_caller=True)

    def _name(self):
        return self.chance.choice(["now", "later"])

    async def _call_alone(self, id):
        names, name = {"operation_id": id, **_HERE}, self._name()
        asked = {"endpoint": "billing", "service": "cards", "operation": name, "request_id": id}
        await self.world.call(api.StartNexusOperationExecutionRequest(**asked, **names))
        poll = api.PollNexusOperationExecutionRequest(**names)
        while not (reply := await self.world.call(poll)).run_id:
            pass
        assert reply.HasField("result"), reply
        assert name == "later" or reply.result == payload(reply.run_id)

    async def _call_from_workflow(self, id):
        steps = [("operation", "", self._name()) for _ in range(self.chance.randint(1, 3))]
        start = api.StartWorkflowExecutionRequest(
            workflow_id=id,
            workflow_type={"name": "plan"},
            task_queue={"name": QUEUE},
            input=payloads({"steps": steps, "width": 2, "then": None, "waits": False}),
            workflow_task_timeout=TASK_TIMEOUT,
            request_id=id,
            **_HERE,
        )
        await self.world.call(start)
        self._runs.append((id, len(steps)))

    async def _poll(self):
        poll = api.PollNexusTaskQueueRequest(task_queue={"name": "handlers"}, **_HERE)
        while True:
            if (task := await self.world.call(poll)).task_token:
                self.world.spawn(self._handle(task), is_caller=True)

    async def _handle(self, task):
        world, asked = self.world, task.request.start_operation
        about = {"task_token": task.task_token, **_HERE}
        answer = {"sync_success": {"payload": payload(asked.request_id)}}
        if asked.operation == "later":
            await world.call(self._work_for(asked))
            answer = {"async_success": {"operation_token": asked.request_id}}
        await world.dawdle(12 if world.strikes("stalled handler", 0.05) else 0.1)
        if world.strikes("failed handler", 0.1):
            failure = {"nexus_handler_failure_info": {"type": "INTERNAL"}}
            report = api.RespondNexusTaskFailedRequest(failure=failure, **about)
        else:
            response = {"start_operation": answer}
            report = api.RespondNexusTaskCompletedRequest(response=response, **about)
        await world.call(report, NotFound)

    def _work_for(self, asked):
        return start_request(
            f"for-{asked.request_id}",
            queue=self._queue,
            request_id=asked.request_id,
            start_to_close=TIMEOUT_SECONDS[self._queue],
            retry=every(0.1),
            completion_callbacks=[
                {"nexus": {"url": asked.callback, "header": asked.callback_header}}
            ],
        )

    async def verify(self):
        ledger = self.world.ledger
        for id, count in self._runs:
            [run] = [run for run in ledger.of(Workflow) if run.id == id]
            assert run.status is WorkflowStatus.COMPLETED
            read = api.GetWorkflowExecutionHistoryRequest(execution={"workflow_id": id}, **_HERE)
            histories.check(events := (await self.world.call(read)).history.events)
            assert len(histories.named(events, "nexus_operation_completed")) == count
        assert all(one.status is Status.COMPLETED for one in ledger.of(Operation))
        work = [run.id for run in ledger.of(Activity) if run.id.startswith("for-")]
        assert len(work) == len(set(work)), f"an operation's work ran twice: {work}"
        while not all(one.is_over() for one in ledger.of(Delivery)):
            await self.world.sleep(1)
