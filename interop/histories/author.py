"""Draws the steps of a trace. They depend only on the seed and on the reference's state."""

import time
from datetime import timedelta

from temporalio.api.enums import v1 as enums
from temporalio.api.workflow.v1 import PendingActivityInfo

from interop.histories import allowed, steps
from interop.histories.commands import ACTIVITIES, Worker, activity_queue
from interop.histories.player import WORKER, Player
from interop.histories.run import Run, is_brief
from interop.histories.steps import Step
from interop.traces import steps as activity_steps
from interop.traces.dice import Fields
from interop.traces.timers import INSTANT, LONG, seconds

INVALID_STARTS: list[Fields] = [
    {"workflow_type": None},
    {"task_queue": None},
    {"workflow_run_timeout": -LONG},
    {"cron_schedule": "never"},
    {"cron_schedule": "@daily", "workflow_start_delay": LONG},
    {"retry_policy": {"backoff_coefficient": 0.5}},
    {"search_attributes": {"indexed_fields": {"Unregistered": {"data": b"1"}}}},
]
UNUSUAL_STARTS: list[Fields] = [
    {"workflow_start_delay": LONG},
    {"cron_schedule": "@every 1h"},
    {"workflow_task_timeout": timedelta(seconds=1)},
    {"workflow_run_timeout": INSTANT, "retry_policy": None},
    {
        "workflow_run_timeout": timedelta(seconds=2),
        "retry_policy": {"initial_interval": INSTANT, "maximum_attempts": 2},
    },
]
REPORTS = {
    activity_steps.HEARTBEAT: 3,
    activity_steps.COMPLETE: 3,
    activity_steps.FAIL: 5,
    activity_steps.CONFIRM_CANCEL: 1,
}
RESET_POINTS = ("workflow_task_completed", "workflow_task_failed", "workflow_task_timed_out")


class Author(Worker):
    def __init__(self, seed: int, workflows: list[str]) -> None:
        super().__init__(seed, workflows)
        self._drawn: list[Step] = []

    def draw(self, reference: Player) -> Step:
        while True:
            step = self._draw(reference)
            if not allowed.is_avoided(step, self._drawn, reference):
                self._drawn.append(step)
                return step

    def _draw(self, reference: Player) -> Step:
        for call in reference.calls.values():
            return self._see_through(call, reference)
        busy = [name for name, run in reference.runs.items() if run.is_open]
        workflow = self._mostly(
            self._one_of(*busy or self._workflows[:1]), *self._workflows, odds=0.9
        )
        run = reference.runs.get(workflow)
        is_open = bool(run and run.is_open)
        method = self._weighted(
            {
                steps.START: 1 if is_open else 12,
                steps.SIGNAL_WITH_START: 1 if is_open else 3,
                steps.SIGNAL: 4 if is_open else 1,
                steps.CANCEL: 1,
                steps.TERMINATE: 0.7,
                steps.RESET: 1.5 if run and self._may_reset(run) else 0,
                steps.QUERY: 2 if not is_open or self._takes_calls(run) else 0,
                steps.UPDATE: 1 if not is_open else 4 if self._takes_calls(run) else 0,
                steps.POLL_TASK: 30 if run and self._may_poll(run) else 0,
                steps.COMPLETE_TASK: 25
                if run and run.task_is_started
                else 0.5 * (workflow in reference.tasks),
                steps.FAIL_TASK: 3 if run and run.task_is_started else 0,
                "activity": 16 if is_open and run.activities else 0.5 * bool(run),
            }
        )
        if method == "activity":
            return self._activity_step(run, reference)
        return self._step(method, workflow, reference)

    def _see_through(self, call: Step, reference: Player) -> Step:
        """Temporal holds a waiting call in memory, where a refused request would unsettle it."""
        run = reference.runs[call.workflow]
        onward = steps.POLL_TASK if run.task_is_waiting else steps.COMPLETE_TASK
        method = self._mostly(onward, steps.SIGNAL, steps.SIGNAL, steps.TERMINATE, odds=0.85)
        return self._step(method, call.workflow, reference)

    def _may_poll(self, run: Run) -> bool:
        """After three attempts, a brief timeout grows into one that is neither brief nor long."""
        is_growing = run.task.attempt > 3 and is_brief(run.began.workflow_task_timeout)
        return run.task_is_waiting and not is_growing

    def _takes_calls(self, run: Run) -> bool:
        has_begun = run.has_task or run.find("workflow_task_completed")
        return bool(has_begun) and not is_brief(run.began.workflow_task_timeout)

    def _may_reset(self, run: Run) -> bool:
        """What a reset does to relatives takes several steps in the background, which race."""
        has_children = run.find("start_child_workflow_execution_initiated")
        return bool(run.find(*RESET_POINTS)) and not (
            has_children or run.info.parent_execution.run_id
        )

    def _step(self, method: str, workflow: str, reference: Player) -> Step:
        run, careful = reference.runs.get(workflow), bool(reference.calls)
        is_worker = method in (steps.POLL_TASK, steps.COMPLETE_TASK, steps.FAIL_TASK)
        fields = {"identity": WORKER} if is_worker else self._identity()
        which_run = (
            None if careful else self._mostly(None, "current", "current", "stale", "unknown")
        )
        # Few, so that they repeat, but only among calls of one method.
        request_id = {"request_id": f"{method[:9]}-{self._random.randrange(6)}"}
        match method:
            case steps.POLL_TASK:
                return Step(method, fields, workflow=workflow)
            case steps.COMPLETE_TASK:
                answer, pauses = self.answer(run, reference.tasks[workflow], careful)
                token = "current" if careful else self._mostly("current", "stale", odds=0.97)
                return Step(method, fields | answer, token, workflow=workflow, pauses=pauses)
            case steps.FAIL_TASK:
                cause = self._one_of("WORKFLOW_WORKER_UNHANDLED_FAILURE", "NON_DETERMINISTIC_ERROR")
                fields |= {
                    "cause": f"WORKFLOW_TASK_FAILED_CAUSE_{cause}",
                    "failure": self._failure(),
                }
                return Step(method, fields, "current", workflow=workflow)
            case steps.START | steps.SIGNAL_WITH_START:
                return Step(method, fields | request_id | self._start(method), workflow=workflow)
            case steps.SIGNAL:
                fields |= request_id | {
                    "signal_name": "nudge",
                    "input": self._payloads(),
                    "header": self._header(),
                }
            case steps.CANCEL:
                fields |= request_id | {"reason": self._one_of("", "obsolete")}
            case steps.TERMINATE:
                fields |= {"reason": self._one_of("", "stuck"), "details": self._payloads()}
            case steps.RESET:
                which_run = self._one_of(None, "current")
                fields |= {
                    "request_id": f"reset-{self._random.randrange(1000)}",
                    "reason": "bad deploy",
                    "workflow_task_finish_event_id": self._mostly(
                        self._one_of(*run.find(*RESET_POINTS)), 1, 2, 999
                    ),
                    "reset_reapply_exclude_types": self._mostly([], [1], [2]),
                }
            case steps.QUERY:
                which_run = None
                query = {
                    "query_type": self._mostly("state", "broken"),
                    "query_args": self._payloads(),
                }
                fields = {"query": query, "query_reject_condition": self._mostly(0, 2, 3)}
            case steps.UPDATE:
                which_run = None
                meta = {"update_id": f"u{self._random.randrange(6)}", **fields}
                stage = "UPDATE_WORKFLOW_EXECUTION_LIFECYCLE_STAGE_ACCEPTED"
                fields = {
                    "request": {"meta": meta, "input": {"name": "amend", "args": self._payloads()}},
                    "wait_policy": {"lifecycle_stage": stage},
                }
        return Step(method, fields, run=which_run, workflow=workflow)

    def _start(self, method: str) -> Fields:
        fields = self._chain_options() | self._metadata()
        fields["workflow_id_conflict_policy"] = self._one_of(0, 0, 1, 2, 3)
        if method == steps.SIGNAL_WITH_START:
            fields |= {"signal_name": "hello", "signal_input": self._payloads()}
        elif self._chance(0.3):
            return fields | {"request_eager_execution": True}
        return fields | self._mostly({}, *INVALID_STARTS, *UNUSUAL_STARTS, *UNUSUAL_STARTS)

    def _activity_step(self, run: Run, reference: Player) -> Step:
        workflow = run.info.execution.workflow_id
        pending = self._one_of(*run.activities) if run.is_open and run.activities else None
        name = pending.activity_id if pending else self._one_of(*ACTIVITIES)
        where = {"workflow": workflow, "activity": name}
        fields = self._identity()
        if self._chance(0.15):
            control = self._one_of(steps.PAUSE, steps.UNPAUSE, steps.RESET_ACTIVITY)
            if pending and pending.paused:
                control = self._mostly(steps.UNPAUSE, control)
            return Step(control, fields | {"id": name}, **where)
        if pending and _is_ready(pending) and self._chance(0.9):
            fields["task_queue"] = activity_queue(workflow, name)
            return Step(activity_steps.POLL, fields, **where)
        method = self._weighted(REPORTS)
        if (
            pending
            and pending.state == enums.PendingActivityState.PENDING_ACTIVITY_STATE_CANCEL_REQUESTED
        ):
            method = self._one_of(method, activity_steps.CONFIRM_CANCEL)
        if method == activity_steps.FAIL:
            details = self._mostly(None, self._payloads())
            fields |= {"failure": self._failure(), "last_heartbeat_details": details}
        else:
            fields["result" if method == activity_steps.COMPLETE else "details"] = self._payloads()
        if self._chance(0.25) or not reference.holds_token(workflow, name):
            return Step(method + activity_steps.BY_ID, fields | {"activity_id": name}, **where)
        return Step(method, fields, self._mostly("current", "stale", odds=0.9), **where)


def _is_ready(activity: PendingActivityInfo) -> bool:
    is_scheduled = activity.state == enums.PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
    return is_scheduled and seconds(activity.scheduled_time) <= time.time()
