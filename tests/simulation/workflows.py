"""Workflows with activities, timers, children and continue-as-new, and their callers."""

import itertools
from collections import defaultdict

from temporalio.api.workflowservice import v1 as api

from perdure.core.errors import NotFound, Unanswered, WrongState
from perdure.core.workflow.events import name_of
from perdure.core.workflow.state import Status, Workflow
from perdure.protocol import messages
from tests.harness import NAMESPACE, payloads, value_of
from tests.simulation import histories
from tests.simulation.deciders import QUEUE, TASK_TIMEOUT, Decider, begin
from tests.simulation.histories import named
from tests.simulation.workers import LEASED, PLAIN
from tests.simulation.world import Feature

_ENDINGS = {"finish": "Completed", "cancel": "Canceled", "terminate": "Terminated"}


class Workflows(Feature):
    def begin(self):
        self._names = (f"n{number}" for number in itertools.count(1))
        self._signals, self._updates, self._seen = defaultdict(list), defaultdict(dict), []
        self._outcomes = {}
        self._deciders = [Decider(self.world, f"sticky{n}") for n in range(self._few(2))]
        for number in range(self._few(2)):
            self.world.spawn(self._call(f"flow{number}"), is_caller=True)

    def _few(self, most):
        return self.chance.randint(1, most)

    def _plan(self, depth=0):
        chance = self.chance
        is_chain = not depth and chance.random() < 0.4
        count = chance.randint(0, 1 if depth else 3)
        steps = self._chain() if is_chain else [self._step(depth) for _ in range(count)]
        then = self._plan(depth + 1) if depth < 2 and chance.random() < 0.4 else None
        width = 1 if is_chain else self._few(3)
        return {"steps": steps, "width": width, "then": then, "waits": False}

    def _chain(self):
        """One activity after another, which native workers may run ahead."""
        workers = self.world.workers
        queues = [workers.queue([PLAIN, *[LEASED] * 7]) for _ in range(self.chance.randint(2, 12))]
        steps = [("activity", next(self._names)[1:], queue) for queue in queues]  # rising numbers
        for (_, id, _), following in itertools.pairwise(steps):
            workers.next_steps[id] = begin(*following)
        return steps

    def _step(self, depth):
        kind = self.chance.choice(["activity", "activity", "timer", "child"][: 4 - bool(depth)])
        if kind == "activity":
            return kind, next(self._names), self.world.workers.queue()
        detail = self._plan(depth + 1) if kind == "child" else self.chance.choice([0.01, 0.3])
        return kind, next(self._names), detail

    async def _call(self, id):
        world, chance = self.world, self.chance
        await world.dawdle(0.2)
        start = api.StartWorkflowExecutionRequest(
            namespace=NAMESPACE,
            workflow_id=id,
            workflow_type={"name": "plan"},
            task_queue={"name": QUEUE},
            input=payloads({**self._plan(), "waits": True}),
            workflow_task_timeout=TASK_TIMEOUT,
            request_id=id,
        )
        run_id = (await world.call(start)).run_id
        world.counts["workflow"] += 1
        ending = chance.choice(["finish", "finish", "cancel", "terminate"])
        world.spawn(self._await(id, run_id, _ENDINGS[ending]), is_caller=True)
        # It cannot close before its ending, so none of these may be told that it has.
        for _ in range(chance.randint(0, 4)):
            await world.dawdle(0.05)
            move = chance.choice([self._signal, self._update, self._query, self._read])
            await move(id, next(self._names))
        await world.dawdle(0.1)
        about = {"namespace": NAMESPACE, "workflow_execution": {"workflow_id": id}}
        if ending == "finish":
            await self._signal(id, "finish", NotFound)  # a repeat may find the next run closed
        elif ending == "cancel":
            await world.call(api.RequestCancelWorkflowExecutionRequest(**about))
        else:
            await world.call(api.TerminateWorkflowExecutionRequest(**about), NotFound)

    async def _await(self, id, run_id, status):
        request = messages.AwaitWorkflow(NAMESPACE, id, run_id)
        while (outcome := await self.world.call(request)).status == "Running":
            pass
        assert outcome.status == status, f"{id} ended as {outcome}, not as {status}"
        self._outcomes[id] = outcome

    async def _signal(self, id, name, *expected):
        request = api.SignalWorkflowExecutionRequest(
            namespace=NAMESPACE,
            workflow_execution={"workflow_id": id},
            signal_name=name,
            request_id=name,
        )
        await self.world.call(request, *expected)
        self._signals[id].append(name)

    async def _update(self, id, name):
        request = api.UpdateWorkflowExecutionRequest(
            namespace=NAMESPACE,
            workflow_execution={"workflow_id": id},
            request={"meta": {"update_id": name}, "input": {"name": "update"}},
        )
        while not isinstance(reply := await self.world.call(request, WrongState), WrongState):
            if reply.HasField("outcome"):
                self._updates[id][name] = reply.outcome
                return

    async def _query(self, id, name):
        request = api.QueryWorkflowRequest(
            namespace=NAMESPACE, execution={"workflow_id": id}, query={"query_type": name}
        )
        if self.world.elapsed > self.world.trouble_until:
            await self.world.call(request, WrongState, Unanswered)
        else:  # nobody waits for it, since a lost query takes long to expire
            self.world.spawn(self._ask(id, request))

    async def _ask(self, id, request):
        reply = await self.world.call(request, WrongState, Unanswered)
        assert isinstance(reply, Exception) or value_of(reply.query_result) == id

    async def _read(self, id, _name):
        self._seen.append((None, await self._history(id)))

    async def _history(self, id, run_id=""):
        request = api.GetWorkflowExecutionHistoryRequest(
            namespace=NAMESPACE, execution={"workflow_id": id, "run_id": run_id}
        )
        events = list((await self.world.call(request)).history.events)
        histories.check(events)
        return events

    async def verify(self):
        chains, final = defaultdict(list), {}
        own = [run for run in self.world.ledger.of(Workflow) if run.type != "nap"]
        for run in sorted(own, key=lambda run: run.generation):
            events = final[run.run_id] = await self._history(run.id, run.run_id)
            assert histories.is_closed(events), f"the history of {run.id} has no end"
            chains[run.id].append((run, events))
            self._verify_steps(run, events)
        for id, chain in chains.items():
            runs = [run for run, _ in chain]
            following = [run.run_id for run in runs[1:]]
            assert [run.next_run_id for run in runs] == [*following, ""], f"{id} began twice"
            self._verify_messages(id, [events for _, events in chain])
        for id, outcome in self._outcomes.items():
            assert chains[id][-1][0].run_id == outcome.run_id
        for run_id, seen in self._seen + [each for d in self._deciders for each in d.completed]:
            first = seen[0].workflow_execution_started_event_attributes
            kept = final[run_id or first.original_execution_run_id]
            if not run_id:  # a reader also sees the events of a task that is not stored yet
                seen = seen[: -2 if name_of(seen[-1]).startswith("workflow_task") else None]
            assert kept[: len(seen)] == seen, f"the history of {first.workflow_id} was rewritten"
            if run_id:
                assert name_of(kept[len(seen)]) == "workflow_task_completed", "a task was lost"

    def _verify_steps(self, run, events):
        results = {}
        for completed in named(events, "activity_task_completed"):
            result = value_of(completed.result)
            scheduled = events[completed.scheduled_event_id - 1]
            started = events[completed.started_event_id - 1]
            id = scheduled.activity_task_scheduled_event_attributes.activity_id
            attempt = started.activity_task_started_event_attributes.attempt
            assert result[:2] == [id, attempt], f"a stale attempt completed {id}"
            assert id not in results, f"{id} completed twice"
            results[id] = result
        if run.status in (Status.COMPLETED, Status.CONTINUED_AS_NEW, Status.CANCELED):
            for scheduled in named(events, "activity_task_scheduled"):
                if told := self.world.workers.results.get(id := scheduled.activity_id):
                    assert results.get(id) == told, f"the result of {id} was lost"

    def _verify_messages(self, id, chain):
        signals, updates = [], []
        for events in chain:
            names = [s.signal_name for s in named(events, "workflow_execution_signaled")]
            assert len(names) == len(set(names)), f"a run of {id} had a signal twice: {names}"
            signals += names
            updates += named(events, "workflow_execution_update_completed")
        assert set(self._signals[id]) <= set(signals), f"a signal to {id} was lost"
        kept = [(update.meta.update_id, update.outcome) for update in updates]
        for told in self._updates[id].items():
            assert told in kept, f"update {told[0]} of {id} was lost"
