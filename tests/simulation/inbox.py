"""Starts that applications commit to the inbox, in another order than that of their ids."""

from perdure.core.activity.state import Activity, Phase
from perdure.protocol.inbox import ListInbox
from tests.harness import NAMESPACE, every, start_request
from tests.simulation.workers import TIMEOUT_SECONDS
from tests.simulation.world import Feature


class Inbox(Feature):
    def begin(self):
        count = self.chance.randint(2, 8)
        self._is_sound = {f"posted{n}": self.chance.random() < 0.8 for n in range(count)}
        for id in self._is_sound:
            self.world.spawn(self._post(id), is_caller=True)

    async def _post(self, id):
        world, queue = self.world, self.world.workers.queue()
        request = start_request(
            id, queue=queue, retry=every(0.1), start_to_close=TIMEOUT_SECONDS[queue]
        )
        await world.dawdle(1)
        while not (idle := [node for node in world.nodes if not node.is_in_turn]):
            await world.dawdle(0.01)
        idle[0].database.query(
            "INSERT INTO inbox (request_id, namespace, id, type, method, request)"
            " VALUES (?1, ?2, ?1, 'work', 'StartActivityExecution', ?3)",
            (id, NAMESPACE, request.SerializeToString() if self._is_sound[id] else b"\xff"),
        )
        world.counts["inbox"] += 1
        if idle[0].database.is_optimistic and self._is_sound[id]:  # engines must notice it unasked
            while not self._runs(id):
                await world.sleep(0.5)
        while entries := (await world.call(ListInbox(NAMESPACE, id))).entries:
            if entries[0].reason:
                return
            await world.sleep(0.2)
        assert self._runs(id), f"{id} left the inbox, and was lost"

    def _runs(self, id):
        return [run for run in self.world.ledger.of(Activity) if run.id == id]

    async def verify(self):
        kept = {entry.id for entry in (await self.world.call(ListInbox(NAMESPACE))).entries}
        for id, is_sound in self._is_sound.items():
            phases = [run.phase for run in self._runs(id)]
            assert phases == [Phase.COMPLETED] * is_sound, f"{id} has the runs {phases}"
            assert (id in kept) != is_sound, f"the inbox has kept {kept}"
