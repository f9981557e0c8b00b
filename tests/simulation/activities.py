"""Standalone activities: started, awaited, and now and then cancelled or terminated."""

from temporalio.api.common.v1 import Payloads
from temporalio.api.enums.v1 import ActivityIdConflictPolicy, ActivityIdReusePolicy
from temporalio.api.workflowservice import v1 as api

from perdure.core.activity.state import Activity
from perdure.core.errors import NotFound, WrongState
from perdure.protocol import messages
from tests.harness import NAMESPACE, every, start_request, value_of
from tests.simulation.workers import TIMEOUT_SECONDS
from tests.simulation.world import Feature

_ONE_RUN = {
    "id_conflict_policy": ActivityIdConflictPolicy.ACTIVITY_ID_CONFLICT_POLICY_USE_EXISTING,
    "id_reuse_policy": ActivityIdReusePolicy.ACTIVITY_ID_REUSE_POLICY_REJECT_DUPLICATE,
}


class Activities(Feature):
    prefix = "job"

    def begin(self):
        self._outcomes, self._stopped = {}, {}
        for number in range(self.chance.randint(2, 8)):
            self.world.spawn(self._call(f"{self.prefix}{number}"), is_caller=True)

    def extras(self):
        """More fields for a start."""
        return {}

    async def _call(self, id):
        world, chance = self.world, self.chance
        queue = world.workers.queue()
        request = start_request(
            id,
            queue=queue,
            input="x" * chance.choice([1, 2000]),
            retry=every(0.1),
            start_to_close=TIMEOUT_SECONDS[queue],
            delay=chance.choice([0, 0, 0.2]),
            request_id=id,
            **chance.choice([{}, _ONE_RUN]),
            **self.extras(),
        )
        await world.dawdle(0.6)
        world.counts["activity"] += 1
        if chance.random() < 0.5:
            outcome = await world.call(messages.RunActivity(request))
            run_id = outcome.run_id
        else:
            outcome, run_id = None, (await world.call(request)).run_id
            if chance.random() < 0.3:
                await self._stop(id)
        while outcome is None or outcome.value is None:
            outcome = await world.call(messages.AwaitActivity(NAMESPACE, id, run_id))
        self._outcomes[id] = outcome

    async def _stop(self, id):
        await self.world.dawdle(0.05)
        action = self.chance.choice(["RequestCancel", "Terminate"])
        kind = getattr(api, f"{action}ActivityExecutionRequest")
        request = kind(namespace=NAMESPACE, activity_id=id, request_id="stop")
        if not isinstance(await self.world.call(request, NotFound, WrongState), Exception):
            self._stopped[id] = action

    async def verify(self):
        runs = [record.id for record in self.world.ledger.of(Activity) if not record.owner]
        for id, told in self._outcomes.items():
            assert runs.count(id) == 1, f"{id} has {runs.count(id)} runs"
            outcome = await self.world.call(messages.AwaitActivity(NAMESPACE, id))
            assert outcome == told, f"{id} ended as {told}, and then as {outcome}"
            if self._stopped.get(id) == "Terminate":
                assert outcome.status == "Terminated", f"the termination of {id} was lost"
            elif id not in self._stopped:
                assert outcome.status == "Completed", f"{id} ended as {outcome}"
            if result := self.world.workers.results.get(id):
                kept = outcome.status == "Completed" and Payloads.FromString(outcome.value)
                assert kept and value_of(kept) == result, f"the result of {id} was lost"
