"""Workflow workers. The one workflow runs the plan that is its input."""

from google.protobuf.any_pb2 import Any as Packed
from temporalio.api.command.v1 import Command
from temporalio.api.enums.v1 import CommandType, QueryResultType, WorkflowTaskFailedCause
from temporalio.api.protocol.v1 import Message
from temporalio.api.update import v1 as update_api
from temporalio.api.workflowservice import v1 as api

from perdure.core.errors import InvalidArgument, NotFound
from perdure.core.workflow.events import name_of
from tests.harness import NAMESPACE, every, failure, payloads, seconds, value_of
from tests.simulation import histories
from tests.simulation.histories import named
from tests.simulation.workers import TIMEOUT_SECONDS

QUEUE = "flows"
TASK_TIMEOUT = seconds(2)
_BEGUN = (
    "activity_task_scheduled",
    "timer_started",
    "start_child_workflow_execution_initiated",
    "nexus_operation_scheduled",
)
_ENDED = (
    "activity_task_completed",
    "timer_fired",
    "child_workflow_execution_completed",
    "nexus_operation_completed",
)
_STICKY_MISS = WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_RESET_STICKY_TASK_QUEUE


def command(name, **attributes):
    kind = CommandType.Value(f"COMMAND_TYPE_{name.upper()}")
    return Command(command_type=kind, **{f"{name}_command_attributes": attributes})


def decide(events):
    """A plan has steps, of which `width` run at once, and may wait for the signal "finish"."""
    names = [name_of(event) for event in events]
    plan = value_of(events[0].workflow_execution_started_event_attributes.input)
    if "workflow_execution_cancel_requested" in names:
        return [command("cancel_workflow_execution")]
    begun, ended = (sum(map(names.count, group)) for group in (_BEGUN, _ENDED))
    if ended < len(plan["steps"]):
        return [begin(*step) for step in plan["steps"][begun : ended + plan["width"]]]
    signals = [signal.signal_name for signal in named(events, "workflow_execution_signaled")]
    waits = plan["waits"] and "finish" not in signals
    if plan["then"]:
        input = payloads({**plan["then"], "waits": waits})
        return [command("continue_as_new_workflow_execution", input=input)]
    return [] if waits else [command("complete_workflow_execution", result=payloads("done"))]


def begin(kind, id, detail):
    if kind == "timer":
        return command("start_timer", timer_id=id, start_to_fire_timeout=seconds(detail))
    if kind == "operation":
        named = {"endpoint": "billing", "service": "cards", "operation": detail}
        return command("schedule_nexus_operation", **named)
    if kind == "activity":
        return command(
            "schedule_activity_task",
            activity_id=id,
            activity_type={"name": "work"},
            task_queue={"name": detail},
            start_to_close_timeout=seconds(TIMEOUT_SECONDS[detail]),
            retry_policy=every(0.1),
        )
    return command(
        "start_child_workflow_execution",
        workflow_id=id,
        workflow_type={"name": "plan"},
        input=payloads(detail),
        workflow_task_timeout=TASK_TIMEOUT,
    )


class Decider:
    def __init__(self, world, name):
        self._world, self._name = world, name
        self._is_sticky = world.chance.random() < 0.5
        self._histories = {}
        self.completed = []  # the history up to each task whose completion was acknowledged
        for queue in (QUEUE, name)[: 1 + self._is_sticky]:
            world.spawn(self._poll(queue))

    async def _poll(self, queue):
        request = api.PollWorkflowTaskQueueRequest(
            namespace=NAMESPACE, task_queue={"name": queue}, identity=self._name
        )
        while True:
            if (task := await self._world.call(request)).task_token:
                self._world.spawn(self._handle(task))

    async def _handle(self, task):
        world, about = self._world, {"namespace": NAMESPACE, "task_token": task.task_token}
        if task.HasField("query"):
            answer = self._answer(task)
            request = api.RespondQueryTaskCompletedRequest(
                completed_type=answer["result_type"], query_result=answer["answer"], **about
            )
            await world.call(request, NotFound)
            return
        run_id, new = task.workflow_execution.run_id, list(task.history.events)
        events = self._histories.get(run_id, [])[: new[0].event_id - 1] + new
        await world.dawdle(4 if world.strikes("stalled workflow task", 0.03) else 0.02)
        if len(events) < new[-1].event_id or world.strikes("failed workflow task", 0.03):
            failed = {"cause": _STICKY_MISS, "failure": failure(), **about}
            await world.call(api.RespondWorkflowTaskFailedRequest(**failed), NotFound)
            return
        histories.check(events)
        request = self._completion(task, events, about)
        reply = await world.call(request, NotFound, InvalidArgument)
        if isinstance(reply, InvalidArgument):
            assert "unhandled" in str(reply).lower(), reply
        elif not isinstance(reply, NotFound):
            self._histories[run_id] = events  # only now, since a stale attempt reuses event ids
            if not reply.reset_history_event_id:
                self.completed.append((run_id, events))
            if reply.workflow_task.task_token:
                await self._handle(reply.workflow_task)

    def _completion(self, task, events, about):
        request = api.RespondWorkflowTaskCompletedRequest(
            identity=self._name,
            return_new_workflow_task=self._is_sticky,
            query_results={id: self._answer(task) for id in task.queries},
            **about,
        )
        if self._is_sticky:
            request.sticky_attributes.worker_task_queue.name = self._name
            request.sticky_attributes.schedule_to_start_timeout.FromSeconds(1)
        for asked in task.messages:
            id = asked.protocol_instance_id
            outcome = {"success": payloads(task.task_token.hex())}
            acceptance = update_api.Acceptance(accepted_request_message_id=asked.id)
            for word in (acceptance, update_api.Response(meta={"update_id": id}, outcome=outcome)):
                (body := Packed()).Pack(word)
                message = Message(id=f"{id}/{body.TypeName()}", protocol_instance_id=id, body=body)
                request.messages.append(message)
                request.commands.append(command("protocol_message", message_id=message.id))
        request.commands.extend(decide(events))
        return request

    def _answer(self, task):
        answer = payloads(task.workflow_execution.workflow_id)
        return {"result_type": QueryResultType.QUERY_RESULT_TYPE_ANSWERED, "answer": answer}
