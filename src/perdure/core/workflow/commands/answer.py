"""What the commands of one completed task share."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from temporalio.api.history.v1 import HistoryEvent

from perdure.core.activity.state import Activity
from perdure.core.records import Records
from perdure.core.workflow import deferred, events
from perdure.core.workflow.commands.forms import AnyCommand, OtherCommand
from perdure.core.workflow.run import Run
from perdure.core.workflow.signals import Report
from perdure.core.workflow.state import Timer

MOST_PENDING = 2000
_MOST_LOOKED_UP_ALONE = 8  # with more commands, one query for all the run's activities is quicker


class BadCommand(Exception):
    """Fails the whole task. `cause` names one of Temporal's WorkflowTaskFailedCause."""

    def __init__(self, cause: str, detail: str = "", *, ends_run: bool = False) -> None:
        label = cause.title().replace("_", "")
        super().__init__(f"{label}: {detail}" if detail else label)
        self.cause = cause
        self.ends_run = ends_run  # on Temporal's SDKs, as on Temporal's server


class Answer:
    def __init__(
        self,
        run: Run,
        task_id: int,
        identity: str,
        most_bytes: int,
        commands: list[AnyCommand],
        report: Report,
    ) -> None:
        self.most_bytes = most_bytes  # of an input or a result
        self.run = run
        self.state = run.state
        self.task_id = task_id
        self.identity = identity
        self.report = report
        self.unseen = len(run.state.buffer)  # events that came while the worker had the task
        self.begun: list[int] = []  # the keys of new activities
        self.eager: list[int] = []
        self.is_wide = len(commands) > deferred.MOST_AT_ONCE
        self.deferred: dict[int, int] = {}  # as in the run's record
        self.scheduled: dict[str, int] = {}  # by this task: activities' ids, and their events'
        self.started: dict[str, int] = {}  # the same for deferred timers
        self.operations: set[int] = set()  # the events of the Nexus operations among them
        self.canceled: set[int] = set()  # the events that scheduled the steps
        self._commands = commands

    def write(self, name: str, **fields: Any) -> HistoryEvent:
        return self.run.write(name, workflow_task_completed_event_id=self.task_id, **fields)

    def carry_out(self, event: HistoryEvent, rule: Callable[[Run, HistoryEvent], None]) -> None:
        if self.is_wide:
            self.deferred[event.event_id] = 0
        else:
            rule(self.run, event)

    def hand_over(self) -> None:
        """Leave what has been deferred to the run."""
        if self.deferred:
            self.state.deferred, self.state.deferred_by = (
                tuple(self.deferred.items()),
                self.identity,
            )

    def check_room(self, pending: int, cause: str) -> None:
        if pending >= MOST_PENDING:
            raise BadCommand(cause, f"{MOST_PENDING} are pending, which is the limit for a run")

    def open_activity(self, *, event_id: int = 0, id: str = "") -> Activity | None:
        """It may miss one that this task has scheduled, or give one that it has cancelled."""
        if len(self._commands) > _MOST_LOOKED_UP_ALONE:
            return self._open_activities.get(event_id or id)
        key = self.state.key
        found = self.run.records.activities_of(key, only_open=True, event_id=event_id, id=id)
        return found[0] if found else None

    @cached_property
    def _open_activities(self) -> dict[int | str, Activity]:
        found = self.run.records.activities_of(self.state.key, only_open=True)
        return {name: one for one in found for name in (one.generation, one.id)}

    def timer(self, id: str) -> Timer | None:
        return self._timers.get(Timer, Timer.key_for(self.state.key, id))

    @cached_property
    def _timers(self) -> Records:
        """With all that the commands name loaded."""
        ids = (
            one.command.start_timer_command_attributes.timer_id
            or one.command.cancel_timer_command_attributes.timer_id
            for one in self._commands
            if isinstance(one, OtherCommand)
        )
        keys = [Timer.key_for(self.state.key, id) for id in ids if id and "\0" not in id]
        self.run.records.preload(Timer, keys)
        return self.run.records

    @cached_property
    def just_ended(self) -> dict[int | str, bytes]:
        """Buffered events, by their activity's scheduled event or their timer's id."""
        found: dict[int | str, bytes] = {}
        for encoded in self.state.buffer[: self.unseen]:
            about = events.attributes_of(HistoryEvent.FromString(encoded))
            found[getattr(about, "scheduled_event_id", 0) or getattr(about, "timer_id", 0)] = (
                encoded
            )
        return found
