"""A completed task's commands, each of which becomes an event."""

from collections.abc import Callable
from typing import Any

from google.protobuf.message import Message
from temporalio.api.command import v1 as command_api
from temporalio.api.common.v1 import Memo, SearchAttributes
from temporalio.api.enums.v1 import ParentClosePolicy, WorkflowIdReusePolicy
from temporalio.api.history.v1 import HistoryEvent

from perdure.core import ids, limits
from perdure.core.activity.state import Brief, Phase
from perdure.core.errors import InvalidArgument
from perdure.core.limits import TooLarge
from perdure.core.namespace import Namespace
from perdure.core.time import MILLISECOND, duration, read_span
from perdure.core.workflow import closing, events, properties, starting, steps
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Child, Timer

MOST_PENDING = 2000


class BadCommand(Exception):
    """Fails the whole task. `cause` names one of Temporal's WorkflowTaskFailedCause."""

    def __init__(self, cause: str, detail: str = "", *, ends_run: bool = False) -> None:
        label = cause.title().replace("_", "")
        super().__init__(f"{label}: {detail}" if detail else label)
        self.cause = cause
        self.ends_run = ends_run  # trying again could only give the same command


class Commands:
    """Has one method for each command, named as its attributes are."""

    def __init__(self, run: Run, task_id: int, identity: str) -> None:
        self.run = run
        self.state = run.state
        self.task_id = task_id
        self.identity = identity
        self.unseen = len(run.state.buffer)  # events that came while the worker had the task
        self.eager: list[int] = []

    def apply(self, command: command_api.Command) -> None:
        field = command.WhichOneof("attributes") or ""
        name = field.removesuffix("_command_attributes")
        if name not in _CAUSES:
            raise BadCommand("FEATURE_DISABLED", f"Perdure does not support the command {name!r}")
        attributes = getattr(command, field)
        try:
            event: HistoryEvent = getattr(self, name)(attributes)
        except TooLarge as error:
            raise BadCommand(_CAUSES[name], str(error), ends_run=True) from None
        except InvalidArgument as error:
            raise BadCommand(_CAUSES[name], str(error)) from None
        if command.HasField("user_metadata"):
            event.user_metadata.CopyFrom(command.user_metadata)

    def _write(self, name: str, **fields: Any) -> HistoryEvent:
        return self.run.write(name, workflow_task_completed_event_id=self.task_id, **fields)

    def _check_room(self, pending: int, cause: str) -> None:
        if pending >= MOST_PENDING:
            raise BadCommand(cause, f"{MOST_PENDING} are pending, which is the limit for a run")

    def _namespace(self, asked: str) -> dict[str, str]:
        own = self.run.records.get(Namespace, self.state.namespace)
        if own is None or asked not in ("", own.key):
            raise InvalidArgument("cross namespace commands are not allowed")
        return {"namespace": own.key, "namespace_id": own.id}

    def schedule_activity_task(
        self, asked: command_api.ScheduleActivityTaskCommandAttributes
    ) -> HistoryEvent:
        state, id = self.state, limits.check_name("activity id", asked.activity_id)
        input = asked.input.SerializeToString()
        limits.check_size("the activity's input", len(input))
        shared = command_api.ScheduleActivityTaskCommandAttributes()
        shared.CopyFrom(asked)
        for name in ("activity_id", "input", "header"):
            shared.ClearField(name)
        limits.check_size("the activity's options", shared.ByteSize(), 128 * 1024)
        options, scheduled = steps.shape(
            shared.SerializeToString(), state.queue, state.run_timeout, state.priority
        )
        header = asked.header.SerializeToString() if asked.HasField("header") else None
        limits.check_size("the activity's header", len(header or b""))
        self._check_room(state.activities, "PENDING_ACTIVITIES_LIMIT_EXCEEDED")
        if steps.is_pending(self.run, id):
            raise BadCommand("SCHEDULE_ACTIVITY_DUPLICATE_ID", f"activity {id!r} is pending")
        event = self._write("activity_task_scheduled", activity_id=id)
        about = event.activity_task_scheduled_event_attributes
        about.MergeFromString(scheduled)
        if input:
            about.input.MergeFromString(input)
        if header is not None:
            about.header.CopyFrom(asked.header)
        brief = Brief(input, header or b"")
        key = steps.schedule(self.run, event.event_id, id, asked.activity_type.name, options, brief)
        if asked.request_eager_execution:
            self.eager.append(key)
        return event

    def request_cancel_activity_task(self, asked: Any) -> HistoryEvent:
        id, run = asked.scheduled_event_id, self.run
        pending = run.records.activities_of(self.state.key, only_open=True, event_id=id or -1)
        has_just_ended = self._buffered(
            lambda _, about: getattr(about, "scheduled_event_id", 0) == id
        )
        if (not pending and not has_just_ended) or (
            pending and pending[0].phase is Phase.CANCEL_REQUESTED
        ):
            raise InvalidArgument(f"no activity that event {id} scheduled can be canceled")
        event = self._write("activity_task_cancel_requested", scheduled_event_id=id)
        if pending:
            steps.cancel(run, pending[0], event.event_id, self.identity)
        return event

    def _buffered(self, matches: Callable[[str, Any], bool]) -> bytes | None:
        for encoded in self.state.buffer:
            event = HistoryEvent.FromString(encoded)
            if matches(events.name_of(event), events.attributes_of(event)):
                return encoded
        return None

    def start_timer(self, asked: Any) -> HistoryEvent:
        run = self.run
        key = Timer.key_for(self.state.key, limits.check_name("timer id", asked.timer_id))
        span = read_span(asked.start_to_fire_timeout, "a timer's duration")
        if self.state.timers and run.records.get(Timer, key):
            raise BadCommand("START_TIMER_DUPLICATE_ID", f"timer {asked.timer_id!r} is pending")
        event = self._write("timer_started", **events.pick(asked, *_TIMER_FIELDS))
        run.records.put(Timer(key, event.event_id, run.now + max(span, MILLISECOND)))
        self.state.timers += 1
        return event

    def cancel_timer(self, asked: Any) -> HistoryEvent:
        state, id = self.state, limits.check_name("timer id", asked.timer_id)
        if timer := self.run.records.get(Timer, Timer.key_for(state.key, id)):
            self.run.records.remove(timer)
            state.timers -= 1
            started_id = timer.started_id
        elif fired := self._buffered(
            lambda name, about: name == "timer_fired" and about.timer_id == id
        ):
            state.buffer = tuple(event for event in state.buffer if event is not fired)
            self.unseen -= 1
            started_id = HistoryEvent.FromString(
                fired
            ).timer_fired_event_attributes.started_event_id
        else:
            raise InvalidArgument(f"no timer {id!r} is pending")
        return self._write(
            "timer_canceled", timer_id=id, started_event_id=started_id, identity=self.identity
        )

    def record_marker(self, asked: Any) -> HistoryEvent:
        limits.check_name("marker name", asked.marker_name)
        limits.check_size("the marker", asked.ByteSize(), limits.PAYLOAD_BYTES + 64 * 1024)
        fields = events.pick(asked, "marker_name", "header", "failure")
        return self._write("marker_recorded", details=dict(asked.details), **fields)

    def upsert_workflow_search_attributes(self, asked: Any) -> HistoryEvent:
        given = asked.search_attributes.indexed_fields
        if not given:
            raise InvalidArgument("there are no search attributes to upsert")
        kept = SearchAttributes(indexed_fields=dict(given))
        starting.label_attributes(self.run.records, self.state.namespace, kept)
        changes = SearchAttributes(indexed_fields={**given, **kept.indexed_fields})
        merged = properties.merge(
            SearchAttributes.FromString(self.state.search_attributes), changes
        )
        starting.label_attributes(self.run.records, self.state.namespace, merged)
        self.state.search_attributes = merged.SerializeToString()
        return self._write("upsert_workflow_search_attributes", search_attributes=changes)

    def modify_workflow_properties(self, asked: Any) -> HistoryEvent:
        if not asked.upserted_memo.fields:
            raise InvalidArgument("there is no memo to upsert")
        memo = properties.merge(
            Memo.FromString(self.state.memo), asked.upserted_memo
        ).SerializeToString()
        limits.check_size("the memo", max(len(memo), asked.ByteSize()))
        self.state.memo = memo
        return self._write("workflow_properties_modified", upserted_memo=asked.upserted_memo)

    def start_child_workflow_execution(self, asked: Any) -> HistoryEvent:
        run, state = self.run, self.state
        start = starting.carried(asked)
        start.task_queue.name = start.task_queue.name or state.queue
        starting.check(start)
        starting.check_policies(asked.workflow_id_reuse_policy, 0)
        starting.label_attributes(run.records, state.namespace, start.search_attributes)
        self._check_room(state.children, "PENDING_CHILD_WORKFLOWS_LIMIT_EXCEEDED")
        policy = asked.parent_close_policy or ParentClosePolicy.PARENT_CLOSE_POLICY_TERMINATE
        reuse = WorkflowIdReusePolicy.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE
        event = self._write(
            "start_child_workflow_execution_initiated",
            parent_close_policy=policy,
            workflow_id_reuse_policy=asked.workflow_id_reuse_policy or reuse,
            **self._namespace(asked.namespace),
            **{field.name: value for field, value in start.ListFields()},
            **events.pick(asked, "control", "inherit_build_id"),
        )
        key = Child.key_for(state.key, event.event_id)
        run.records.put(Child(key, start.workflow_id, start.workflow_type.name, policy))
        state.children += 1
        run.cause(event.event_id)
        return event

    def signal_external_workflow_execution(self, asked: Any) -> HistoryEvent:
        limits.check_name("workflow id", asked.execution.workflow_id)
        ids.check_run_id(asked.execution.run_id)
        limits.check_name("signal name", asked.signal_name)
        limits.check_size(
            "the signal's input", max(asked.input.ByteSize(), asked.header.ByteSize())
        )
        self._check_room(self.state.signals_out, "PENDING_SIGNALS_LIMIT_EXCEEDED")
        self.state.signals_out += 1
        return self._reach_out("signal", asked, asked.execution, "signal_name", "input", "header")

    def request_cancel_external_workflow_execution(self, asked: Any) -> HistoryEvent:
        limits.check_name("workflow id", asked.workflow_id)
        execution = {"workflow_id": asked.workflow_id, "run_id": ids.check_run_id(asked.run_id)}
        self._check_room(self.state.cancels_out, "PENDING_REQUEST_CANCEL_LIMIT_EXCEEDED")
        self.state.cancels_out += 1
        return self._reach_out("request_cancel", asked, execution, "reason")

    def _reach_out(self, action: str, asked: Any, execution: Any, *carried: str) -> HistoryEvent:
        event = self._write(
            f"{action}_external_workflow_execution_initiated",
            workflow_execution=execution,
            **self._namespace(asked.namespace),
            **events.pick(asked, "control", "child_workflow_only", *carried),
        )
        self.run.cause(event.event_id, event=event.SerializeToString())
        return event

    def _ending(self, asked: Message, field: str) -> Any:
        if self.unseen:
            raise BadCommand("UNHANDLED_COMMAND")
        value = getattr(asked, field) if asked.HasField(field) else None
        limits.check_size(f"the workflow's {field}", value.ByteSize() if value else 0)
        return value

    def complete_workflow_execution(self, asked: Any) -> HistoryEvent:
        return closing.complete(self.run, self.task_id, self._ending(asked, "result"))

    def fail_workflow_execution(self, asked: Any) -> HistoryEvent:
        if (failure := self._ending(asked, "failure")) is None:
            raise InvalidArgument("a failure is required")
        return closing.fail(self.run, self.task_id, failure)

    def cancel_workflow_execution(self, asked: Any) -> HistoryEvent:
        return closing.cancel(self.run, self.task_id, self._ending(asked, "details"))

    def continue_as_new_workflow_execution(self, asked: Any) -> HistoryEvent:
        self._ending(asked, "input")
        state, start = self.state, starting.carried(asked)
        start.MergeFrom(closing.chain_of(self.run))
        start.workflow_type.name = start.workflow_type.name or state.type
        start.task_queue.name = start.task_queue.name or state.queue
        for timeout, inherited in (
            (start.workflow_run_timeout, state.run_timeout),
            (start.workflow_task_timeout, state.task_timeout),
        ):
            if not timeout.ToNanoseconds():
                timeout.CopyFrom(duration(inherited))
        starting.check(start)
        starting.label_attributes(self.run.records, state.namespace, start.search_attributes)
        delay = read_span(asked.backoff_start_interval, "backoff start interval")
        return closing.continue_as_new(self.run, self.task_id, start, delay)


_TIMER_FIELDS = ("timer_id", "start_to_fire_timeout")
_CAUSES = {
    "schedule_activity_task": "BAD_SCHEDULE_ACTIVITY_ATTRIBUTES",
    "request_cancel_activity_task": "BAD_REQUEST_CANCEL_ACTIVITY_ATTRIBUTES",
    "start_timer": "BAD_START_TIMER_ATTRIBUTES",
    "cancel_timer": "BAD_CANCEL_TIMER_ATTRIBUTES",
    "record_marker": "BAD_RECORD_MARKER_ATTRIBUTES",
    "upsert_workflow_search_attributes": "BAD_SEARCH_ATTRIBUTES",
    "modify_workflow_properties": "BAD_MODIFY_WORKFLOW_PROPERTIES_ATTRIBUTES",
    "start_child_workflow_execution": "BAD_START_CHILD_EXECUTION_ATTRIBUTES",
    "signal_external_workflow_execution": "BAD_SIGNAL_WORKFLOW_EXECUTION_ATTRIBUTES",
    "request_cancel_external_workflow_execution": (
        "BAD_REQUEST_CANCEL_EXTERNAL_WORKFLOW_EXECUTION_ATTRIBUTES"
    ),
    "complete_workflow_execution": "BAD_COMPLETE_WORKFLOW_EXECUTION_ATTRIBUTES",
    "fail_workflow_execution": "BAD_FAIL_WORKFLOW_EXECUTION_ATTRIBUTES",
    "cancel_workflow_execution": "BAD_CANCEL_WORKFLOW_EXECUTION_ATTRIBUTES",
    "continue_as_new_workflow_execution": "BAD_CONTINUE_AS_NEW_ATTRIBUTES",
}
