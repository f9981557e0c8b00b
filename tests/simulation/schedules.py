"""A schedule whose times must each fire once, whichever engines are up when they come."""

from datetime import datetime

from temporalio.api.workflowservice import v1 as api

from perdure.core.activity.state import Activity, Phase
from perdure.core.schedule.state import ACTIVITY_MEMO, Overlap, Schedule
from tests.harness import NAMESPACE, every, payload
from tests.simulation.workers import TIMEOUT_SECONDS
from tests.simulation.world import Feature


class Schedules(Feature):
    def begin(self):
        self._times = self.chance.randint(2, 5)
        self.world.spawn(self._call(), is_caller=True)

    async def _call(self):
        world, queue = self.world, self.world.workers.queue()
        timeouts = payload({"startToCloseTimeout": f"{TIMEOUT_SECONDS[queue]}s"})
        action = {
            "workflow_id": "tick",
            "workflow_type": {"name": "work"},
            "task_queue": {"name": queue},
            "memo": {"fields": {ACTIVITY_MEMO: timeouts}},
            "retry_policy": every(0.1),
        }
        overlap = self.chance.choice([Overlap.ALLOW_ALL, Overlap.BUFFER_ALL])
        schedule = {
            "spec": {"cron_string": ["@every 1s"]},
            "action": {"start_workflow": action},
            "state": {"limited_actions": True, "remaining_actions": self._times},
            "policies": {"overlap_policy": overlap},
        }
        about = {"namespace": NAMESPACE, "schedule_id": "tick", "request_id": "create"}
        await world.call(api.CreateScheduleRequest(schedule=schedule, **about))
        while world.ledger.of(Schedule)[0].remaining:
            await world.sleep(1)

    async def verify(self):
        runs = [run for run in self.world.ledger.of(Activity) if run.id.startswith("tick-")]
        times = sorted(datetime.fromisoformat(run.id[5:]).timestamp() for run in runs)
        assert times == [times[0] + n for n in range(self._times)], f"it fired at {times}"
        assert all(run.phase is Phase.COMPLETED for run in runs)
