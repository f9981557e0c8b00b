"""Values that an execution gives out as it goes, for readers to follow."""

from typing import Any, Generic, TypeVar

from temporalio.api.common.v1 import Payload, Payloads

from perdure.core.errors import InvalidArgument
from perdure.core.stream import rules
from perdure.core.stream.state import CHUNK_BYTES, Write
from perdure.sdk import activity_context
from perdure.sdk.definitions.messages import Message
from perdure.sdk.errors import BadValue
from perdure.sdk.event_loop import loop
from perdure.sdk.workflow.run import current_run

T = TypeVar("T")

_WRAPPING_BYTES = 1024
_TASK_BYTES = 32 * 1024 * 1024  # they go in one request


class Stream(Message, Generic[T]):
    """A name and a type, as in `Stream[str]("tokens")`. Each execution has its own chunks."""

    def __init__(self, name: str) -> None:
        super().__init__(rules.check_name(name))
        if name.startswith("perdure."):
            raise InvalidArgument("streams' names that begin with 'perdure.' are reserved")

    def write(self, value: T) -> None:
        """It does not wait. The chunk is on disk before its writer's result is."""
        payload = self._payload(value)
        if loop.running() is not None:
            self._write_in_workflow(payload)
        elif (context := activity_context.current.get()) is not None:
            context._write(self.name, payload)
        else:
            raise RuntimeError(
                f"{self!r} can be written only inside an activity or a workflow. In a thread of "
                "your own, run with the activity's contextvars.copy_context()."
            )

    def _payload(self, value: Any) -> Payload:
        payload = self._input.add(Payloads(), value)
        if (size := payload.ByteSize()) > CHUNK_BYTES + _WRAPPING_BYTES:
            raise BadValue(f"{self._input.what} is too large: {size:,} bytes, at most 1 MiB")
        return payload

    def _write_in_workflow(self, payload: Payload) -> None:
        run = current_run("write()")
        run.check_writable()
        if run.is_replaying:
            return
        run.written_bytes += payload.ByteSize()
        if run.written_bytes > _TASK_BYTES:
            too_much = f"the workflow wrote over {_TASK_BYTES >> 20} MiB to streams without waiting"
            run.loop.block(InvalidArgument(f"{too_much}; write from an activity instead"))
        last = run.writes[-1] if run.writes else None
        if last is not None and (last.stream, last.step) == (self.name, None):
            last.values.append(payload)
        else:
            attempt = run.first_event.workflow_execution_started_event_attributes.attempt
            run.writes.append(Write(self.name, [payload], attempt))
