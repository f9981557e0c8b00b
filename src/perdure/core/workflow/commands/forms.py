"""A worker's answer to a workflow task, whichever SDK and method it came by."""

from typing import TypeAlias

from msgspec import Struct, field
from temporalio.api.command.v1 import Command, ScheduleActivityTaskCommandAttributes
from temporalio.api.common.v1 import Header, Payloads
from temporalio.api.protocol.v1 import Message
from temporalio.api.query.v1 import WorkflowQueryResult
from temporalio.api.sdk.v1 import UserMetadata

from perdure.core.stream.state import Write
from perdure.core.time import Span
from perdure.core.workflow.state import MapProgress


class ScheduleActivity(Struct, tag=1, array_like=True, omit_defaults=True, gc=False):
    """The commonest command, split so that what its calls repeat is checked once."""

    id: str
    shared: bytes  # Temporal's attributes for the command, but for those here
    input: Payloads
    header: Header | None = None  # beside any that is shared
    user_metadata: UserMetadata | None = None
    is_eager: bool = False


class OtherCommand(Struct, tag=0, array_like=True, gc=False):
    command: Command


AnyCommand: TypeAlias = ScheduleActivity | OtherCommand


class Completion(Struct, array_like=True, omit_defaults=True, gc=False):
    identity: str
    sticky: str  # the worker's own queue
    sticky_timeout: Span
    commands: list[AnyCommand]
    flags: tuple[int, ...] = ()  # the SDK's own, which the history keeps
    takes_next: bool = False  # the reply is to carry the next task, if there is one
    forces_next: bool = False
    messages: list[Message] = field(default_factory=list)  # about updates
    query_results: dict[str, WorkflowQueryResult] = field(default_factory=dict)
    can_see_again: bool = False  # events that came with a task which is then discarded
    build: str = ""
    is_pinned: bool = False
    writes: list[Write] = field(default_factory=list)  # to the run's streams
    maps: list[MapProgress] = field(default_factory=list)  # those that have changed
    mapped: int = 0


def from_proto(command: Command) -> AnyCommand:
    if not command.HasField("schedule_activity_task_command_attributes"):
        return OtherCommand(command)
    asked = command.schedule_activity_task_command_attributes
    shared = ScheduleActivityTaskCommandAttributes()
    shared.CopyFrom(asked)
    for name in ("activity_id", "input", "header"):
        shared.ClearField(name)
    return ScheduleActivity(
        asked.activity_id,
        shared.SerializeToString(),
        asked.input,
        asked.header if asked.HasField("header") else None,
        command.user_metadata if command.HasField("user_metadata") else None,
        asked.request_eager_execution,
    )
