"""Builds come and go while their runs are open. Each is played by a native worker, by hand.

A build's `logic` is written into its runs' timers, and it can replay only those that have its own.
"""

import itertools

from temporalio.api.workflowservice import v1 as api

from perdure.core.errors import InvalidArgument, NotFound, WrongState
from perdure.core.workflow import compact
from perdure.core.workflow.commands import forms
from perdure.core.workflow.state import Status, Workflow
from perdure.protocol import builds, messages
from perdure.protocol.workflows import Advance, GetEvents, PollWorkflows
from tests.harness import NAMESPACE, failure, seconds
from tests.simulation import histories
from tests.simulation.deciders import TASK_TIMEOUT, command
from tests.simulation.world import Feature

QUEUE, TIMERS = "deployed", 3


def timers_in(events):
    return [one.timer_id for one in histories.named(map(compact.to_proto, events), "timer_started")]


class Deploys(Feature):
    def begin(self):
        self._leases, self._logics, self._pinned = itertools.count(-1000, -1), {}, set()
        self._stopped = set()
        self.world.spawn(self._deploy(), is_caller=True)
        for number in range(self.chance.randint(2, 5)):
            self.world.spawn(self._call(f"deployed{number}"), is_caller=True)

    async def _deploy(self):
        world, chance = self.world, self.chance
        for number in range(chance.randint(2, 4)):
            self._logics[name := f"v{number}"] = chance.choice("ab")
            lease = next(self._leases)
            await world.call(self._renewal(name, lease))
            for work in (self._renew, self._poll, self._try_runs):
                world.spawn(work(name, lease))
            await world.dawdle(1)
            if chance.random() < 0.4:
                chosen = chance.choice(sorted(self._logics.keys() - self._stopped))
                percent = chance.choice([100, 100, 50, 0])
                await world.call(builds.PromoteBuild(NAMESPACE, chosen, percent), WrongState)
        # No promotion is still on its way, which could choose a build that is being stopped.
        await world.sleep(max(world.trouble_until - world.elapsed, 0) + 6)
        for name in self._logics:
            while True:
                now = await world.call(builds.RetireBuild(NAMESPACE, name))
                if now.is_current or not now.has_runs:
                    break
                await world.sleep(0.3)
            if not now.is_current:
                self._stopped.add(name)
                world.counts["build retired"] += 1

    async def _call(self, id):
        world = self.world
        await world.dawdle(self.chance.choice([1, 3, world.trouble_until + 9]))
        if self.chance.random() < 0.2:
            self._pinned.add(id)
        named = {"workflow_type": {"name": "nap"}, "task_queue": {"name": QUEUE}}
        about = {"namespace": NAMESPACE, "workflow_id": id}
        await world.call(
            api.StartWorkflowExecutionRequest(
                request_id=id, workflow_task_timeout=TASK_TIMEOUT, **about, **named
            )
        )
        while (await world.call(messages.AwaitWorkflow(NAMESPACE, id))).status == "Running":
            pass

    def _renewal(self, name, lease):
        about = NAMESPACE, lease, name, {}, [], {}, [], 0
        return messages.RenewLease(*about, workflows={QUEUE: ["nap"]}, build=name)

    async def _renew(self, name, lease):
        while name not in self._stopped:
            await self.world.call(self._renewal(name, lease))
            await self.world.sleep(1)
        await self.world.call(messages.EndLease(NAMESPACE, lease, []))

    async def _poll(self, name, lease):
        while name not in self._stopped:
            request = PollWorkflows(NAMESPACE, QUEUE, name, "", 2, lease)
            for task in getattr(await self.world.call(request, NotFound), "tasks", ()):
                if name not in self._stopped:
                    self.world.spawn(self._serve(name, lease, task))
            await self.world.dawdle(self.chance.choice([0.01, 0.01, 1]))

    async def _serve(self, name, lease, task):
        world, logic, timers = self.world, self._logics[name], timers_in(task.events)
        await world.dawdle(0.1)
        if any(timer[0] != logic for timer in timers):
            reply = await world.call(
                builds.Decline(NAMESPACE, task.token, name, failure()), NotFound
            )
            world.counts["task handed back"] += getattr(reply, "is_handed_back", False)
            if reply == builds.Declined(False):  # its own build's lease has lapsed
                failed = {"namespace": NAMESPACE, "task_token": task.token, "failure": failure()}
                await world.call(api.RespondWorkflowTaskFailedRequest(**failed), NotFound)
            return
        nap = {"timer_id": f"{logic}{len(timers)}", "start_to_fire_timeout": seconds(1)}
        asked = command("start_timer", **nap)
        if len(timers) == TIMERS:
            asked = command("complete_workflow_execution")
        answer = forms.Completion(name, "", 0, [forms.from_proto(asked)], build=name)
        answer.is_pinned = task.id in self._pinned
        request = Advance(NAMESPACE, task.run_id, lease, answer, task.token)
        await world.call(request, NotFound, InvalidArgument)

    async def _try_runs(self, name, lease):
        world, after = self.world, None
        while name not in self._stopped:
            found = await world.call(builds.FindUntried(NAMESPACE, lease, after or ("", 0)))
            for _, task in found.runs:
                page = await world.call(GetEvents(NAMESPACE, task.run_id, 1, task.last_id + 1))
                fits = all(timer[0] == self._logics[name] for timer in timers_in(page.events))
                about = NAMESPACE, task.run_id, name, task.previous_started_id
                await world.call(builds.ReportTrial(*about, None if fits else failure()))
            if (after := found.after) is None:
                await world.sleep(0.7)

    def on_commit(self, changes):
        for before, after in changes:
            is_ours = type(after) is Workflow and after.queue == QUEUE
            if is_ours and before is not None and before.build != after.build:
                assert after.build not in self._stopped, f"{after.id} went to a stopped build"
                if before.build:
                    self.world.counts["run moved"] += 1
                    assert after.id not in self._pinned, f"the pinned {after.id} moved"
                    logics = self._logics[before.build], self._logics[after.build]
                    assert logics[0] == logics[1], f"{after.id} moved to code that it does not fit"

    async def verify(self):
        for run in self.world.ledger.of(Workflow):
            if run.queue == QUEUE:
                assert run.status is Status.COMPLETED
                page = await self.world.call(GetEvents(NAMESPACE, run.run_id, 1, run.next_event_id))
                histories.check(list(map(compact.to_proto, page.events)))
