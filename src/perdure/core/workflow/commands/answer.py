"""What the commands of one completed task share."""

from collections.abc import Callable
from typing import Any

from temporalio.api.history.v1 import HistoryEvent

from perdure.core.workflow import events
from perdure.core.workflow.run import Run

MOST_PENDING = 2000


class BadCommand(Exception):
    """Fails the whole task. `cause` names one of Temporal's WorkflowTaskFailedCause."""

    def __init__(self, cause: str, detail: str = "", *, ends_run: bool = False) -> None:
        label = cause.title().replace("_", "")
        super().__init__(f"{label}: {detail}" if detail else label)
        self.cause = cause
        self.ends_run = ends_run  # trying again could only give the same command


class Answer:
    def __init__(self, run: Run, task_id: int, identity: str, most_bytes: int) -> None:
        self.most_bytes = most_bytes  # of an input or a result
        self.run = run
        self.state = run.state
        self.task_id = task_id
        self.identity = identity
        self.unseen = len(run.state.buffer)  # events that came while the worker had the task
        self.eager: list[int] = []

    def write(self, name: str, **fields: Any) -> HistoryEvent:
        return self.run.write(name, workflow_task_completed_event_id=self.task_id, **fields)

    def check_room(self, pending: int, cause: str) -> None:
        if pending >= MOST_PENDING:
            raise BadCommand(cause, f"{MOST_PENDING} are pending, which is the limit for a run")

    def buffered(self, matches: Callable[[str, Any], bool]) -> bytes | None:
        for encoded in self.state.buffer:
            event = HistoryEvent.FromString(encoded)
            if matches(events.name_of(event), events.attributes_of(event)):
                return encoded
        return None
