"""OpenTelemetry spans. None is made by workflow code, so a replay makes none.

A run's span is made once, by the worker that closes the run. Its ids follow from the run id, so
any worker can name it as a parent before then.
"""

import copy
import hashlib
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Protocol

import msgspec
from google.protobuf.message import DecodeError
from opentelemetry import context, propagate, trace
from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, StatusCode, TraceFlags
from temporalio.api.common.v1 import Header
from temporalio.api.failure.v1 import Failure
from temporalio.api.history.v1 import HistoryEvent

from perdure.core import headers
from perdure.core.workflow.commands.forms import AnyCommand, ScheduleActivity
from perdure.protocol.messages import Task


class TracedRun(Protocol):
    """What a workflow's span tells of it."""

    id: str
    run_id: str
    first_event: HistoryEvent
    trace_header: Any
    workflow: Any
    closing: Any


class _RunIds:
    """Stands in for the tracer's generator of ids."""

    def __init__(self, run_id: str) -> None:
        self._digest = hashlib.sha256(run_id.encode()).digest()

    def generate_trace_id(self) -> int:
        return int.from_bytes(self._digest[:16])

    def generate_span_id(self) -> int:
        return int.from_bytes(self._digest[16:24])

    def is_trace_id_random(self) -> bool:
        return False


class Spans:
    def __init__(self, tracer: trace.Tracer) -> None:
        self._tracer = tracer

    def note_start(self, header: Header, kind: str, name: str, id: str) -> None:
        title, about = f"Start{kind.title()}:{name}", {f"perdure.{kind}.id": id}
        with self._tracer.start_as_current_span(title, kind=SpanKind.PRODUCER, attributes=about):
            _write(header, context.get_current())

    def begin_attempt(self, task: Task) -> Span:
        """It stays the current span for the rest of the asyncio task, which is the attempt's."""
        about: dict[str, Any] = {"perdure.activity.id": task.id, "perdure.attempt": task.attempt}
        about["perdure.queue"] = task.options.queue
        if owner := task.workflow:
            about |= {"perdure.workflow.id": owner.id, "perdure.workflow.run_id": owner.run_id}
        parent = Context()
        with suppress(DecodeError):
            parent = _read(Header.FromString(task.input.header))
        span = self._tracer.start_span(f"RunActivity:{task.type}", parent, SpanKind.CONSUMER, about)
        context.attach(trace.set_span_in_context(span, parent))
        return span

    def end(self, span: Span, ending: object) -> None:
        """Only a failure's type is told, since its message can quote values."""
        if isinstance(ending, Failure):
            while ending.HasField("cause") and not ending.application_failure_info.type:
                ending = ending.cause
            kind = ending.application_failure_info.type or ending.WhichOneof("failure_info") or ""
            kind = kind.removesuffix("_failure_info")
            span.set_attribute("error.type", kind)
            span.set_status(StatusCode.ERROR, kind)
        span.end()

    def header_within(self, run: TracedRun) -> Header:
        """It must not be changed."""
        if run.trace_header is None:
            run.trace_header = Header()
            _write(run.trace_header, self._within(run))
        header: Header = run.trace_header
        return header

    def pass_on(self, run: TracedRun, commands: Iterable[AnyCommand]) -> None:
        for one in commands:
            if isinstance(one, ScheduleActivity):
                if one.header is None:
                    one.header = self.header_within(run)
                else:
                    one.header.MergeFrom(self.header_within(run))
                continue
            match name := one.command.WhichOneof("attributes"):
                case "start_child_workflow_execution_command_attributes":
                    getattr(one.command, name).header.MergeFrom(self.header_within(run))
                case "continue_as_new_workflow_execution_command_attributes":
                    _write(getattr(one.command, name).header, _parent(run))

    def note_close(self, run: TracedRun) -> None:
        assert run.closing is not None
        tracer: Any = copy.copy(self._tracer)
        tracer.id_generator = _RunIds(run.run_id)
        about = {"perdure.workflow.id": run.id, "perdure.workflow.run_id": run.run_id}
        began = run.first_event.event_time.ToNanoseconds()
        span = tracer.start_span(
            _title(run), _parent(run), SpanKind.CONSUMER, about, start_time=began
        )
        failed = run.closing.command.fail_workflow_execution_command_attributes
        self.end(span, failed.failure if failed.HasField("failure") else None)

    def _within(self, run: TracedRun) -> Context:
        """With the run's span as current, as `note_close` will make it."""
        parent, ids = _parent(run), _RunIds(run.run_id)
        sampler = getattr(self._tracer, "sampler", None)
        if sampler is None:  # not OpenTelemetry's own SDK, so its ids cannot be foreseen
            return parent
        trace_id = trace.get_current_span(parent).get_span_context().trace_id
        trace_id = trace_id or ids.generate_trace_id()
        verdict = sampler.should_sample(parent, trace_id, _title(run), SpanKind.CONSUMER)
        flags = TraceFlags(TraceFlags.SAMPLED if verdict.decision.is_sampled() else 0)
        span = trace.SpanContext(trace_id, ids.generate_span_id(), True, flags, verdict.trace_state)
        return trace.set_span_in_context(trace.NonRecordingSpan(span), parent)


def _title(run: TracedRun) -> str:
    return f"RunWorkflow:{run.workflow.name}"


def _parent(run: TracedRun) -> Context:
    return _read(run.first_event.workflow_execution_started_event_attributes.header)


def _read(header: Header) -> Context:
    """A header that cannot be read begins a new trace, and does not stop the work."""
    if headers.TRACE in header.fields:
        with suppress(ValueError):
            carrier = msgspec.json.decode(header.fields[headers.TRACE].data, type=dict[str, str])
            return propagate.extract(carrier, Context())
    return Context()


def _write(header: Header, current: Context) -> None:
    carrier: dict[str, str] = {}
    propagate.inject(carrier, current)
    if carrier:
        payload = header.fields[headers.TRACE]
        payload.metadata["encoding"], payload.data = b"json/plain", msgspec.json.encode(carrier)
