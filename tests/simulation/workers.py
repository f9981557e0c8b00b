"""Activity workers of both kinds, which fail, stall and die. Any feature can give them work."""

import itertools
from functools import partial

from temporalio.api.common.v1 import Payloads
from temporalio.api.workflowservice import v1 as api

from perdure.core import ids
from perdure.core.activity.state import Activity, Phase
from perdure.core.errors import InvalidArgument, NotFound
from perdure.core.workflow.commands import forms
from perdure.core.workflow.commands.forms import Completion
from perdure.protocol import messages
from perdure.protocol.workflows import Advance, StepResult
from tests.harness import NAMESPACE, failure, payloads, poll_request, value_of
from tests.simulation.world import Feature

# Only a timeout rescues a task of the first queue, and only its lease one of the second.
PLAIN, LEASED = "plain", "leased"
TIMEOUT_SECONDS = {PLAIN: 2, LEASED: 3600}


class Workers(Feature):
    def __init__(self, world):
        super().__init__(world)
        self.results = {}  # those that were acknowledged, by id
        self.next_steps = {}  # by an activity's id, what its workflow does once it completes
        self._numbers = itertools.count(1)
        self._queues = set()
        self.declared_limits = {}  # by how the ids begin; native workers add them where they lack

    def queue(self, choices=(PLAIN, LEASED)):
        """A queue that has workers."""
        queue = self.chance.choice(choices)
        if queue not in self._queues:
            self._queues.add(queue)
            for _ in range(self.chance.choice([1, 2])):
                self.world.spawn(self._poll_plainly() if queue == PLAIN else self._live_on_leases())
            if queue == LEASED and self.chance.random() < 0.3:  # of a deploy with other names
                self.world.spawn(self._live_on_leases("other"))
        return queue

    async def _poll_plainly(self):
        while True:
            task = await self.world.call(poll_request(PLAIN))
            if task.task_token:
                self.world.spawn(self.attempt(task.activity_id, task.attempt, task.task_token))

    async def _live_on_leases(self, name="work"):
        while True:
            await _NativeWorker(self, -next(self._numbers), name).live()

    async def attempt(self, id, attempt, token, run_ahead=None):
        world, about = self.world, {"namespace": NAMESPACE, "task_token": token}
        world.counts["attempt"] += 1
        if world.strikes("stalled attempt", 0.1):  # it wakes about when its successor runs
            await world.sleep(self.chance.uniform(0.9, 1.5) * TIMEOUT_SECONDS[PLAIN])
        await world.dawdle(1 if attempt > 1 else 0.05)
        if self.chance.random() < 0.2:
            beat = await world.call(api.RecordActivityTaskHeartbeatRequest(**about), NotFound)
            if getattr(beat, "cancel_requested", False):
                await world.call(api.RespondActivityTaskCanceledRequest(**about), NotFound)
                return
        if world.strikes("failed attempt", 0.15):
            request = api.RespondActivityTaskFailedRequest(failure=failure(), **about)
            await world.call(request, NotFound)
            return
        result = [id, attempt, token.hex(), next(self._numbers)]
        request = api.RespondActivityTaskCompletedRequest(result=payloads(result), **about)
        has_run_ahead = run_ahead and await run_ahead(request.result)
        if has_run_ahead or not isinstance(await world.call(request, NotFound), NotFound):
            assert id not in self.results, f"two attempts of {id} were told that they completed it"
            self.results[id] = result

    def on_commit(self, changes):
        for before, after in changes:
            is_completed = type(after) is Activity and after.phase is Phase.COMPLETED
            if is_completed and after.outcome and not before.closed_at:
                token = value_of(Payloads.FromString(after.outcome))[2]
                assert token.endswith(after.token().hex()), f"a stale attempt completed {after.id}"


class _NativeWorker:
    def __init__(self, workers, lease, name):
        self._name = name
        self._workers, self._world, self._lease = workers, workers.world, lease
        self._held, self._told, self._open_polls, self._next_poll = {}, {}, [], 0
        self._is_alive = True

    async def live(self):
        world, notices = self._world, -1
        world.spawn(self._poll())
        while not world.strikes("worker killed", 0.1):
            if world.strikes("worker shut down", 0.1):
                await world.dawdle(0.3)
                self._is_alive = False
                await world.call(messages.EndLease(NAMESPACE, self._lease, list(self._held)))
                return
            if world.strikes("worker stopped", 0.03):
                await world.sleep(world.chance.uniform(9, 12))
            reply = await world.call(self._renewal(notices))
            notices = reply.notices
            self._told.update(reply.stop)
        self._is_alive = False

    def _renewal(self, notices):
        return messages.RenewLease(
            namespace=NAMESPACE,
            lease=self._lease,
            identity="native",
            serves={LEASED: [self._name]},
            held=list(self._held),
            told=dict(self._told),
            open_polls=list(self._open_polls),
            next_poll=self._next_poll,
            notices=notices,
        )

    async def _poll(self):
        world = self._world
        while self._is_alive:
            most = world.chance.choice([1, 3])
            reply = await self._ask_for_tasks(
                partial(messages.PollTasks, NAMESPACE, LEASED, "native", self._lease, most=most)
            )
            if isinstance(reply, Exception):
                await world.dawdle(0.5 if world.elapsed > 0.2 else 0.05)

    async def _ask_for_tasks(self, request):
        self._open_polls.append(number := self._next_poll)
        self._next_poll += 1
        reply = await self._world.send(request(poll=number))
        self._open_polls.remove(number)
        assert not isinstance(reply, InvalidArgument), reply
        if self._is_alive and not isinstance(reply, Exception):
            for task in reply.tasks:
                assert task.type == self._name, f"{self._name}'s worker was given {task.type}"
                self._held[task.token] = None
                self._world.spawn(self._run(task))
        return reply

    async def _run(self, task):
        world, declared = self._world, self._workers.declared_limits
        unmet = [one for start in declared if task.id.startswith(start) for one in declared[start]]
        if unmet and not task.input.header:
            world.counts["limit added by a worker"] += 1
            await world.call(messages.HandBack(NAMESPACE, task.token, unmet), NotFound)
        else:
            ahead = partial(self._ahead, task)
            await self._workers.attempt(task.id, task.attempt, task.token, ahead)
        del self._held[task.token]
        if task.token in self._told and self._is_alive:
            await world.send(messages.LetGo(NAMESPACE, self._lease, task.token))

    async def _ahead(self, task, result):
        """Gives whether the result is known to have gone, together with the next command."""
        world, command = self._world, self._workers.next_steps.get(task.id)
        record = world.ledger.records.get(ids.key_of(task.run_id))
        if command is None or record is None or record.id != task.id or not self._is_alive:
            return False
        answer = Completion("native", "", 0, [forms.from_proto(command)])
        seen = record.generation  # a real worker knows it from the run that it holds
        about = NAMESPACE, record.owner.run_id, self._lease, answer
        reply = await world.send(Advance(*about, b"", seen, [StepResult(task.token, result)]))
        world.counts["step run ahead"] += not isinstance(reply, Exception)
        return not isinstance(reply, Exception)
