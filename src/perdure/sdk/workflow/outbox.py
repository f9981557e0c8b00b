"""Steps on their way to the server, and their check against history.

What a workflow task takes from here depends only on the run's own past, so replay repeats it.
"""

from collections import deque

from temporalio.api.common.v1 import Payloads
from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent

from perdure.core.workflow.compact import Event, to_proto
from perdure.sdk.errors import MISMATCH, NonDeterministic
from perdure.sdk.event_loop import sites
from perdure.sdk.workflow import markers
from perdure.sdk.workflow.calls import show_call
from perdure.sdk.workflow.steps import Step

_MOST_OPEN = {"activity": 2000, "workflow": 2000, "operation": 2000, "notice": 2000, "timer": 2**62}
_ROOM_FOR_OTHERS = _MOST_OPEN["workflow"] + _MOST_OPEN["notice"] + _MOST_OPEN["operation"]
_TASK_BYTES = 3 * 1024 * 1024  # of a request's 4 MiB
_COMMAND_BYTES = 512  # allowed for each command, beside its payloads


class Outbox:
    def __init__(self) -> None:
        self.queued: deque[Step] = deque()
        self.sent: deque[Step] = deque()  # and not yet seen in history
        self.open: dict[int, Step] = {}  # by the id of the event that began them
        self.is_cut_short = False  # the last task had no room for all that was due
        self._queued_bytes = 0
        self._held: dict[str, deque[Step]] = {}  # for want of room in their lane
        self._room = _MOST_OPEN.copy()

    def add(self, step: Step) -> None:
        self.queued.append(step)
        self._queued_bytes += step.size + _COMMAND_BYTES

    def has_room_for(self, size: int) -> bool:
        return not self.queued or self._queued_bytes + size + _COMMAND_BYTES <= _TASK_BYTES

    def forget(self, step: Step) -> None:
        if self.open.pop(step.event_id, None) is not None:
            self._room[step.lane] += 1

    def awaits_other_runs(self) -> bool:
        room = self._room
        return room["workflow"] + room["notice"] + room["operation"] < _ROOM_FOR_OTHERS

    def take(self, last: Step | None) -> deque[Step]:
        """The commands of one workflow task. `last` closes the run, once all else has gone."""
        queued, room = self.queued, self._room
        self._bytes_left, self.is_cut_short = _TASK_BYTES, False
        while queued:
            step = queued[0]
            if lane := step.lane:
                if not room[lane] or lane in self._held:
                    self._held.setdefault(lane, deque()).append(step)
                elif not self._send(step):
                    break
            elif not self._send(step):
                break
            self._queued_bytes -= queued.popleft().size + _COMMAND_BYTES
        if self._held:
            self._release()
        if last is not None and not self.is_cut_short:
            self._send(last)
        return self.sent

    def _release(self) -> None:
        for lane, held in list(self._held.items()):
            while held and self._room[lane] and self._send(held[0]):
                held.popleft()
            if not held:
                del self._held[lane]

    def _send(self, step: Step) -> bool:
        if step.is_void():
            return True
        self._bytes_left -= step.size + _COMMAND_BYTES
        if self._bytes_left < 0 and self.sent:
            self.is_cut_short = True
            return False
        step.is_sent = True
        self.sent.append(step)
        if step.lane:
            self._room[step.lane] -= 1
        return True

    def match(self, event: Event, is_own: bool) -> None:
        """An event that `is_own` is of a command that this very run has sent, so needs no check."""
        step = self.sent[0] if self.sent else None
        if step is None or step.event_type != event.kind or not (is_own or step.matches(event)):
            raise mismatch(to_proto(event), step)
        self.sent.popleft()
        if step.lane:
            step.event_id = event.id
            self.open[event.id] = step


def mismatch(event: HistoryEvent | None, step: Step | None) -> NonDeterministic:
    then = f"history (event {event.event_id}) {label(event)}" if event else "history does nothing"
    now = f"{step.label()}{sites.at(step.site)}" if step else "does nothing more at that point"
    error = NonDeterministic(
        f"{MISMATCH}: where {then}, the code now {now}. If the code has changed, "
        "restore it, or put the change behind perdure.patched(...)."
    )
    error.event, error.site = event, step.site if step else None
    return error


def label(event: HistoryEvent) -> str:
    match event.event_type:
        case EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED:
            activity = event.activity_task_scheduled_event_attributes
            return f"runs activity {show_call(activity.activity_type.name, activity.input)}"
        case EventType.EVENT_TYPE_START_CHILD_WORKFLOW_EXECUTION_INITIATED:
            child = event.start_child_workflow_execution_initiated_event_attributes
            return f"runs workflow {show_call(child.workflow_type.name, child.input)}"
        case EventType.EVENT_TYPE_NEXUS_OPERATION_SCHEDULED:
            call = event.nexus_operation_scheduled_event_attributes
            return f"runs operation {show_call(call.operation, Payloads(payloads=[call.input]))}"
        case EventType.EVENT_TYPE_MARKER_RECORDED:
            return markers.label(event.marker_recorded_event_attributes)
        case EventType.EVENT_TYPE_TIMER_STARTED:
            return "starts a timer"
    return "has " + EventType.Name(event.event_type)[11:].title().replace("_", "")
