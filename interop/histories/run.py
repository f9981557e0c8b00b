"""What a client can see of one workflow run, and what the server has yet to do about it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from google.protobuf.duration_pb2 import Duration
from temporalio.api.enums import v1 as enums
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice.v1 import DescribeWorkflowExecutionResponse

from interop.traces.timers import seconds


def kind(event: HistoryEvent) -> str:
    return event.WhichOneof("attributes").removesuffix("_event_attributes")


def attributes(event: HistoryEvent) -> Any:
    return getattr(event, event.WhichOneof("attributes"))


def is_brief(span: Duration) -> bool:
    return 0 < seconds(span) < 5


@dataclass
class Run:
    described: DescribeWorkflowExecutionResponse
    events: list[HistoryEvent]

    def __post_init__(self) -> None:
        self.info = self.described.workflow_execution_info
        self.id = self.info.execution.run_id
        self.is_open = (
            self.info.status == enums.WorkflowExecutionStatus.WORKFLOW_EXECUTION_STATUS_RUNNING
        )
        self.task = self.described.pending_workflow_task
        state = self.task.state if self.is_open else None
        self.task_is_waiting = (
            state == enums.PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_SCHEDULED
        )
        self.task_is_started = (
            state == enums.PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_STARTED
        )
        self.has_task = self.task_is_waiting or self.task_is_started
        self.activities = sorted(self.described.pending_activities, key=lambda a: a.activity_id)
        self.began = attributes(self.events[0])

    def find(self, *kinds: str) -> dict[int, Any]:
        """The attributes of the events of these kinds, by event id."""
        return {event.event_id: attributes(event) for event in self.events if kind(event) in kinds}

    def timers(self) -> dict[str, Duration]:
        ended = {
            end.started_event_id for end in self.find("timer_fired", "timer_canceled").values()
        }
        return {
            timer.timer_id: timer.start_to_fire_timeout
            for event_id, timer in self.find("timer_started").items()
            if event_id not in ended
        }

    def open_updates(self) -> list[str]:
        done = self.find("workflow_execution_update_completed").values()
        accepted = self.find("workflow_execution_update_accepted").values()
        return sorted({a.protocol_instance_id for a in accepted} - {d.meta.update_id for d in done})

    def task_is_sticky(self) -> bool:
        scheduled = list(self.find("workflow_task_scheduled").values())
        return (
            self.task_is_waiting
            and self.task.attempt == 1
            and scheduled[-1].task_queue.kind == enums.TaskQueueKind.TASK_QUEUE_KIND_STICKY
        )

    def awaited(self, runs: dict[str, "Run"]) -> Iterator[str]:
        """What is about to happen by itself, given the latest run of each workflow id."""
        if not self.is_open:
            yield from self._awaited_by_children(runs)
            return
        if seconds(self.began.first_workflow_task_backoff) >= 5 and not self.find(
            "workflow_task_scheduled"
        ):
            return
        if is_brief(self.began.workflow_run_timeout):
            yield "the run's timeout"
        if self.task_is_started and is_brief(self.began.workflow_task_timeout):
            yield "the task's timeout"
        if self.task_is_sticky():
            yield "a sticky task"
        if not self.find("workflow_task_scheduled"):
            yield "the first task"
        yield from self._awaited_by_activities()
        for pending in self.described.pending_children:
            child = runs.get(pending.workflow_id)
            if not (pending.run_id and child and child.is_open):
                yield "news of a child"
        if not self.task_is_started:
            if any(map(is_brief, self.timers().values())):
                yield "a timer"
            answered = {getattr(attributes(e), "initiated_event_id", 0) for e in self.events}
            if {e.event_id for e in self.events if kind(e).endswith("_initiated")} - answered:
                yield "an answer from another workflow"

    def _awaited_by_activities(self) -> Iterator[str]:
        for activity in self.activities:
            options = activity.activity_options
            if activity.state == enums.PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED:
                running = [options.schedule_to_start_timeout]
            else:
                running = [options.start_to_close_timeout, options.heartbeat_timeout]
            if any(map(is_brief, running)) and not activity.paused:
                yield "an activity's timeout"

    def _awaited_by_children(self, runs: dict[str, "Run"]) -> Iterator[str]:
        initiated = self.find("start_child_workflow_execution_initiated")
        for child in runs.values():
            if child.is_open and child.info.parent_execution.run_id == self.id:
                policy = initiated[child.began.parent_initiated_event_id].parent_close_policy
                canceled = child.described.workflow_extended_info.cancel_requested
                if policy == enums.ParentClosePolicy.PARENT_CLOSE_POLICY_TERMINATE or (
                    policy == enums.ParentClosePolicy.PARENT_CLOSE_POLICY_REQUEST_CANCEL
                    and not canceled
                ):
                    yield "the parent close policy"
