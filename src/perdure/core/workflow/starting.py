"""A run's first event, and whether its id is free."""

from typing import Any, TypeAlias

from google.protobuf.message import Message
from temporalio.api.common.v1 import Header, Memo, Payloads, SearchAttributes
from temporalio.api.enums.v1 import ContinueAsNewInitiator as Initiator
from temporalio.api.enums.v1 import WorkflowIdConflictPolicy as Conflict
from temporalio.api.enums.v1 import WorkflowIdReusePolicy as Reuse
from temporalio.api.errordetails.v1 import WorkflowExecutionAlreadyStartedFailure
from temporalio.api.history.v1 import HistoryEvent, WorkflowExecutionStartedEventAttributes

from perdure.core import ids, limits, routes, search_attributes
from perdure.core.errors import AlreadyExists, InvalidArgument
from perdure.core.namespace import Namespace
from perdure.core.options import read_priority
from perdure.core.records import Records
from perdure.core.retry import read_retry_policy
from perdure.core.time import SECOND, Span, duration, read_span
from perdure.core.value_store import LargeValue
from perdure.core.workflow import cron, events, history, properties, system_attributes, versioning
from perdure.core.workflow.compact import NORMAL
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import STATUS_NAMES, Parent, Status, Workflow

Start: TypeAlias = WorkflowExecutionStartedEventAttributes

# Search attributes that SDKs and schedules set without registering them.
PREDEFINED_ATTRIBUTES = {
    "TemporalChangeVersion": 7,
    "BinaryChecksums": 7,
    "BuildIds": 7,
    "TemporalReportedProblems": 7,
    "TemporalPauseInfo": 7,
    "BatcherNamespace": 2,
    "BatcherUser": 2,
    "TemporalScheduledById": 2,
    "TemporalScheduledStartTime": 6,
    "TemporalSchedulePaused": 5,
}
_DEFAULT_TASK_TIMEOUT = 10 * SECOND
_LONGEST_TASK_TIMEOUT = 120 * SECOND
# The fields that every way of starting a run has in common with its first event.
_CARRIED = (
    "workflow_id",
    "workflow_type",
    "task_queue",
    "input",
    "workflow_execution_timeout",
    "workflow_run_timeout",
    "workflow_task_timeout",
    "retry_policy",
    "cron_schedule",
    "memo",
    "search_attributes",
    "header",
    "priority",
    "identity",
    "continued_failure",
    "last_completion_result",
)
_FAILED = (Status.FAILED, Status.CANCELED, Status.TERMINATED, Status.TIMED_OUT)


def carried(source: Message) -> Start:
    start = Start(**events.pick(source, *_CARRIED))
    if start.memo.fields:
        start.memo.CopyFrom(properties.merge(Memo(), start.memo, keeps_empty=True))
        if not start.memo.fields:
            start.ClearField("memo")
    return start


def check(start: Start, most_input: int) -> None:
    """Refuse what is wrong, and fill in the defaults."""
    check_own(start, most_input)
    check_options(start)


def check_own(start: Any, most_input: int) -> int:
    """What differs from one start to the next. Gives its size."""
    limits.check_name("workflow id", start.workflow_id)
    limits.check_size("input", input := start.input.ByteSize(), most_input)
    limits.check_size("header", header := start.header.ByteSize())
    return int(input + header)


def check_options(start: Start) -> None:
    limits.check_name("workflow type", start.workflow_type.name)
    limits.check_queue(start.task_queue.name)
    limits.check_text("identity", start.identity)
    limits.check_size("memo", start.memo.ByteSize())
    read_priority(start.priority)
    overall = read_span(start.workflow_execution_timeout, "workflow execution timeout")
    run = read_span(start.workflow_run_timeout, "workflow run timeout")
    run = min(run or overall, overall or run)
    task = read_span(start.workflow_task_timeout, "workflow task timeout") or _DEFAULT_TASK_TIMEOUT
    if overall:
        start.workflow_execution_timeout.CopyFrom(duration(overall))
    if run:
        start.workflow_run_timeout.CopyFrom(duration(run))
    start.workflow_task_timeout.CopyFrom(duration(min(task, _LONGEST_TASK_TIMEOUT, run or task)))
    start.task_queue.kind = NORMAL
    if start.HasField("retry_policy"):
        start.retry_policy.CopyFrom(read_retry_policy(start.retry_policy).to_proto())
    if start.cron_schedule:
        cron.next_time(limits.check_text("cron schedule", start.cron_schedule), 0, 0)


def label_attributes(records: Records, namespace: str, attributes: SearchAttributes) -> None:
    """Check search attributes against the namespace's, and note each one's type on it."""
    if attributes.indexed_fields:
        known = _known_attributes(records, namespace)
        attributes.ParseFromString(search_attributes.checked(attributes, known))


def label_changes(records: Records, namespace: str, changes: SearchAttributes) -> None:
    """The same for an upsert, whose removals stay."""
    known = _known_attributes(records, namespace)
    search_attributes.checked(changes, known)
    for name, payload in changes.indexed_fields.items():
        payload.metadata["type"] = search_attributes.TYPE_NAMES[known[name]].encode()


def _known_attributes(records: Records, namespace: str) -> dict[str, int]:
    found = records.get(Namespace, namespace)
    return PREDEFINED_ATTRIBUTES | (found.search_attributes if found else {})


def current(records: Records, namespace: str, id: str) -> Workflow | None:
    latest = records.latest(Workflow, namespace, id)
    return None if latest is None or latest.superseded else latest


def check_policies(reuse: int, conflict: int) -> None:
    if reuse not in Reuse.values() or conflict not in Conflict.values():
        raise InvalidArgument("unknown id reuse or conflict policy")
    if reuse == Reuse.WORKFLOW_ID_REUSE_POLICY_TERMINATE_IF_RUNNING and conflict:
        raise InvalidArgument("the reuse policy TERMINATE_IF_RUNNING takes no conflict policy")
    if (reuse, conflict) == (
        Reuse.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
        Conflict.WORKFLOW_ID_CONFLICT_POLICY_TERMINATE_EXISTING,
    ):
        raise InvalidArgument("REJECT_DUPLICATE cannot be used with TERMINATE_EXISTING")


def serves_start(latest: Workflow, reuse: int, conflict: int) -> bool:
    """Whether this run answers a start. If not, a new one begins, ending this one if it is open."""
    if not latest.closed_at:
        if conflict == Conflict.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING:
            return True
        if (
            conflict == Conflict.WORKFLOW_ID_CONFLICT_POLICY_TERMINATE_EXISTING
            or reuse == Reuse.WORKFLOW_ID_REUSE_POLICY_TERMINATE_IF_RUNNING
        ):
            return False
    elif reuse != Reuse.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE and (
        reuse != Reuse.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE_FAILED_ONLY
        or latest.status in _FAILED
    ):
        return False
    state = f"finished ({STATUS_NAMES[latest.status]})" if latest.closed_at else "running"
    raise AlreadyExists(
        f"Workflow execution already {state}. WorkflowId: {latest.id}, RunId: {latest.run_id}.",
        WorkflowExecutionAlreadyStartedFailure(
            start_request_id=latest.request_id,
            run_id=latest.run_id,
            first_execution_run_id=latest.first_run_id,
        ),
    )


def new_run_id(records: Records) -> str:
    return ids.make_run_id(records.new_key(), records.now, records.chance)


def begin(
    records: Records,
    namespace: str,
    start: Start,
    *,
    run_id: str = "",
    request_id: str = "",
    delay: Span = 0,
    parent: Parent | None = None,
    **envelope: Any,
) -> Run:
    """A run with its first event and no task yet. `envelope` has the event's links and metadata."""
    now, run_id = records.now, run_id or new_run_id(records)
    if start.cron_schedule and not start.continued_execution_run_id:
        start.initiator = Initiator.CONTINUE_AS_NEW_INITIATOR_CRON_SCHEDULE
        delay = cron.delay(start.cron_schedule, now, now)
    start.original_execution_run_id = run_id
    start.first_execution_run_id = start.first_execution_run_id or run_id
    start.attempt = start.attempt or 1
    start.first_workflow_task_backoff.CopyFrom(duration(delay))
    overall = start.workflow_execution_timeout.ToMicroseconds()
    if overall and not start.HasField("workflow_execution_expiration_time"):
        start.workflow_execution_expiration_time.FromMicroseconds(now + overall)
    run = Run(records, blank(records, namespace, start, run_id, request_id or run_id, delay))
    run.state.parent = parent
    versioning.inherit(run.state, start)
    if run.state.bound_to():
        system_attributes.note_build(run.state, "")
    event = run.write("workflow_execution_started")
    event.workflow_execution_started_event_attributes.CopyFrom(start)
    if envelope:
        event.MergeFrom(HistoryEvent(**envelope))
    return run


def blank(
    records: Records, namespace: str, start: Start, run_id: str, request_id: str, delay: Span
) -> Workflow:
    """The record that a first event describes."""
    now = records.now
    latest = records.latest(Workflow, namespace, start.workflow_id)
    run_timeout = start.workflow_run_timeout.ToMicroseconds()
    overall_deadline = start.workflow_execution_expiration_time.ToMicroseconds()
    deadlines = filter(None, (run_timeout and now + delay + run_timeout, overall_deadline))
    root = start.root_workflow_execution
    return Workflow(
        ids.key_of(run_id),
        namespace,
        start.workflow_id,
        run_id,
        latest.generation + 1 if latest else 1,
        start.workflow_type.name,
        request_id,
        start.task_queue.name,
        start.first_execution_run_id,
        created_at=now,
        updated_at=now,
        begins_at=now + delay,
        task_timeout=start.workflow_task_timeout.ToMicroseconds(),
        backing_off=delay > 0,
        run_timeout=run_timeout,
        run_deadline=min(deadlines, default=0),
        execution_deadline=overall_deadline,
        may_repeat=start.HasField("retry_policy") or bool(start.cron_schedule),
        priority=read_priority(start.priority),
        root=(root.workflow_id, root.run_id) if root.run_id else None,
        memo=start.memo.SerializeToString(),
        origin=routes.origin_in(start.header),
        search_attributes=start.search_attributes.SerializeToString(),
    )


def restate(run: Run, input: Payloads, header: Header, delay: Span) -> None:
    """Give a run that has not begun another input, and another delay from now."""
    state, records = run.state, run.records
    first, *later = history.walk(records, state)  # such as signals
    start, shift = (
        first.workflow_execution_started_event_attributes,
        run.now + delay - state.begins_at,
    )
    start.input.CopyFrom(input)
    start.header.CopyFrom(header)
    state.begins_at += shift
    state.run_deadline = state.run_deadline and state.run_deadline + shift
    start.first_workflow_task_backoff.CopyFrom(duration(state.begins_at - state.created_at))
    if state.execution_deadline:
        state.execution_deadline += shift
        start.workflow_execution_expiration_time.FromMicroseconds(state.execution_deadline)
    for row in (*records.chunks(state.key, 1, len(later) + 1), *records.all(LargeValue, state.key)):
        records.remove(row)
    state.tail, state.tail_from, state.next_event_id, state.series = b"", 1, 1, ()
    state.history_bytes = state.large_values = state.large_bytes = 0
    for event in (first, *later):
        run.append(event)
