"""What Perdure adds to Temporal's schedule calls."""

from typing import Literal

from temporalio.api.workflowservice.v1 import CreateScheduleRequest

from perdure.protocol.messages import Message

TriggerOutcome = Literal["started", "waiting", "skipped"]


class TriggerSchedule(Message):
    """Run a schedule now. The reply is a Triggered; a start that is refused is an error."""

    namespace: str
    schedule_id: str
    request_id: str = ""  # with one, sending the call again is safe and gives the same reply
    overlap_policy: int = 0  # Temporal's ScheduleOverlapPolicy; 0 is the schedule's own


class Triggered(Message):
    outcome: TriggerOutcome
    id: str = ""  # of what it started


class DefineSchedule(Message):
    """Create it or replace it. An operator's pause stays, and so does the count of its runs."""

    create: CreateScheduleRequest
