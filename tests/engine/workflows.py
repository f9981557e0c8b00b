"""Plays the client and the worker of workflows, on the harness's engine."""

from temporalio.api.enums.v1 import WorkflowExecutionStatus
from temporalio.api.workflowservice import v1 as api

from perdure.core.workflow import events
from tests.harness import NAMESPACE, failure, payloads, seconds


def command(kind, **attributes):
    return {
        "command_type": f"COMMAND_TYPE_{kind.upper()}",
        f"{kind}_command_attributes": attributes,
    }


def activity(id="a", **fields):
    return command(
        "schedule_activity_task",
        activity_id=id,
        activity_type={"name": "work"},
        task_queue={"name": "jobs"},
        start_to_close_timeout=seconds(3600),
        **fields,
    )


def timer(id, span):
    return command("start_timer", timer_id=id, start_to_fire_timeout=seconds(span))


def child(id, **fields):
    named = {"workflow_type": {"name": "order"}, "task_queue": {"name": id}}
    return command("start_child_workflow_execution", workflow_id=id, **named, **fields)


def finish(result=None):
    return command("complete_workflow_execution", result=payloads(result))


def give_up(cause=None):
    return command("fail_workflow_execution", failure=cause or failure())


class Flow:
    """A workflow whose task queue has its id for a name. Without a run id, its latest run."""

    def __init__(self, engine, id="order", run_id=""):
        self.engine, self.id = engine, id
        self.execution = {"workflow_id": id, "run_id": run_id}

    def _call(self, method, **fields):
        return self.engine.call(getattr(api, f"{method}Request")(namespace=NAMESPACE, **fields))

    def start(self, **fields):
        """Gives the run that it started. Timeouts go by their short names, such as `run=30`."""
        for name in fields.keys() & {"task", "run", "execution"}:
            fields[f"workflow_{name}_timeout"] = seconds(fields.pop(name))
        named = {"workflow_type": {"name": "order"}, "task_queue": {"name": self.id}}
        reply = self._call("StartWorkflowExecution", workflow_id=self.id, **named, **fields)
        return Flow(self.engine, self.id, reply.run_id)

    def do(self, action, **fields):
        """Such as "Terminate", for a TerminateWorkflowExecutionRequest."""
        return self._call(f"{action}WorkflowExecution", workflow_execution=self.execution, **fields)

    def signal(self, name="nudge", **fields):
        return self.do("Signal", signal_name=name, **fields)

    def send_poll(self, queue=None):
        request = api.PollWorkflowTaskQueueRequest(
            namespace=NAMESPACE, task_queue={"name": queue or self.id}, identity="worker"
        )
        return self.engine.send(request)

    def poll(self, queue=None):
        """The next task, or None if none is ready now."""
        pending = self.send_poll(queue)
        return pending.reply if pending.done else pending.abandon()

    def complete(self, task, *commands, **fields):
        fields |= {"task_token": task.task_token, "commands": commands}
        return self._call("RespondWorkflowTaskCompleted", **fields)

    def fail(self, task, cause=None):
        fields = {"task_token": task.task_token, "failure": cause or failure()}
        return self._call("RespondWorkflowTaskFailed", **fields)

    def step(self, *commands, **fields):
        return self.complete(self.poll(), *commands, **fields)

    def describe(self):
        return self._call("DescribeWorkflowExecution", execution=self.execution)

    @property
    def status(self):
        status = self.describe().workflow_execution_info.status
        return WorkflowExecutionStatus.Name(status).partition("STATUS_")[2]

    def history(self):
        found, fields = [], {"execution": self.execution}
        while True:
            page = self._call("GetWorkflowExecutionHistory", **fields)
            found += page.history.events
            if not page.next_page_token:
                return found
            fields["next_page_token"] = page.next_page_token

    def outline(self):
        return outline(self.history())

    def last(self, name):
        """The attributes of the latest event that `outline` would call by this name."""
        found = [event for event in self.history() if outline([event]) == [name]]
        return events.attributes_of(found[-1])


def outline(history):
    names = map(events.name_of, history)
    return [name.replace("workflow_execution_", "").replace("workflow_", "") for name in names]
