"""The calls that a native worker makes, sent by hand."""

from temporalio.api.workflowservice import v1 as api

from perdure.core.record import ACTIVITY_QUEUE
from perdure.protocol import messages
from tests.harness import NAMESPACE, QUEUE


class NativeWorker:
    def __init__(self, engine, lease=-1, names=("work",), origins=None):
        self.engine, self.lease = engine, lease
        self.names, self.origins = list(names), origins or {}
        self.held, self.polls, self.notices = [], [], -1
        self.notices = self.renew().reply.notices

    def renew(self, told=None):
        open_polls = [number for number, poll in enumerate(self.polls) if not poll.done]
        return self.engine.send(
            messages.RenewLease(
                namespace=NAMESPACE,
                lease=self.lease,
                identity=f"native{self.lease}",
                serves={QUEUE: self.names},
                accepted={ACTIVITY_QUEUE: {QUEUE: dict(self.origins)}},
                held=list(self.held),
                told=told or {},
                open_polls=open_polls,
                next_poll=len(self.polls),
                notices=self.notices,
            )
        )

    def poll(self, most=1):
        identity, number = f"native{self.lease}", len(self.polls)
        request = messages.PollTasks(NAMESPACE, QUEUE, identity, self.lease, number, most)
        self.polls.append(self.engine.send(request))
        return self.polls[-1]

    def take(self, most=1):
        tasks = self.poll(most).reply.tasks
        self.held += [task.token for task in tasks]
        return tasks

    def complete(self, task):
        self.engine.call(
            api.RespondActivityTaskCompletedRequest(namespace=NAMESPACE, task_token=task.token)
        )
        self.held.remove(task.token)

    def stop(self):
        self.engine.call(messages.EndLease(NAMESPACE, self.lease, self.held))
