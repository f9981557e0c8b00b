"""A namespace with a short retention, whose few ids are used again and again."""

from temporalio.api.workflowservice import v1 as api

from perdure.core.activity.state import Activity
from perdure.core.errors import AlreadyExists, NotFound, WrongState
from tests.harness import seconds, start_request
from tests.simulation.world import Feature

_BRIEF = "brief"


class Retention(Feature):
    def begin(self):
        for caller in range(3):
            self.world.spawn(self._call(caller), is_caller=True)

    async def _call(self, caller):
        world, period = self.world, {"workflow_execution_retention_period": seconds(0.1)}
        await world.call(api.RegisterNamespaceRequest(namespace=_BRIEF, **period), AlreadyExists)
        for number in range(self.chance.randint(2, 6)):
            id = f"expiring{self.chance.randrange(2)}"
            fields = {"schedule_to_close": 1, "request_id": f"{caller}.{number}"}
            await world.call(start_request(id, namespace=_BRIEF, **fields), AlreadyExists)
            await world.dawdle(0.3)
            stop = api.TerminateActivityExecutionRequest(namespace=_BRIEF, activity_id=id)
            await world.call(stop, NotFound, WrongState)
            await world.dawdle(0.3)

    def _runs(self):
        return [run for run in self.world.ledger.of(Activity) if run.namespace == _BRIEF]

    def on_commit(self, changes):
        for before, after in changes:
            if after is None and type(before) is Activity and before.namespace == _BRIEF:
                assert before.closed_at, f"{before.id} was removed while open"
        open_ids = [run.id for run in self._runs() if not run.closed_at]
        assert len(open_ids) == len(set(open_ids)), f"an id has two open runs: {open_ids}"

    async def verify(self):
        while self._runs():
            await self.world.sleep(2)
