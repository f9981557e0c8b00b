"""One activity or workflow in depth."""

from datetime import UTC
from typing import Any

from temporalio.api.common.v1 import Payloads
from temporalio.api.enums.v1 import HistoryEventFilterType
from temporalio.api.failure.v1 import Failure
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice import v1 as api

from perdure.cli.support import output, session
from perdure.cli.support.options import Common, Kind
from perdure.core.failures import headline
from perdure.core.filter_text import quoted
from perdure.core.workflow import events
from perdure.sdk import Description, SyncClient
from perdure.sdk.converter import values
from perdure.sdk.converter.failures import format_traceback
from perdure.sdk.definitions import labels

_APART = (
    "activities",
    "arguments",
    "retry",
    "kind",
    "heartbeat_details",
    "history_length",
    "unread_signals",
    "dropped_signals",
    *labels.OPTIONS,
)


def show(
    common: Common, kind: Kind, id: str, run_id: str | None, workflow: str | None = None
) -> None:
    with session.connect(common, "read") as client:
        handle = session.handle(client, kind, id, run_id, workflow)
        now = handle.describe()
        attempts = handle.attempts() if kind == "activity" else []
        more = {} if workflow else {"reason": reason(client, now), **_values(client, now)}
    if common.json:
        output.print_json(as_json(now) | more | {"attempts": attempts})
        return
    shown = {name: value for name, value in vars(now).items() if name not in _APART}
    shown["attempt"] = f"{now.attempt} of {now.retry.max_attempts or 'any number'}"
    shown["heartbeat_timeout"] = shown.pop("heartbeat")
    output.fields(shown | {"held_up_because": more.get("reason")})
    parts = {"Search attributes": now.search_attributes or None, "Memo": now.memo or None}
    parts |= {"Input": as_json(now)["arguments"] or None, "Progress": now.heartbeat_details}
    for title, value in (parts | {"Result": more.get("result")}).items():
        if value is not None:
            output.section(title)
            output.paragraph(output.to_json(value))
    if now.unread_signals:
        output.section("Unread signals")
        unread = [{"name": name, "count": count} for name, count in now.unread_signals.items()]
        output.table(unread, ("name", "count"))
    if now.dropped_signals:
        output.section("Dropped signals")
        output.table(now.dropped_signals, ("name", "count", "reason"))
    if now.activities:
        output.section("Open activities")
        output.table(now.activities, ("id", "type", "state", "attempt", "last_error"))
    if attempts:
        output.section("Attempts")
        output.table(attempts, ("number", "worker", "started_at", "ended_at", "error"))
    if error := more.get("error") or next((a.traceback for a in attempts[::-1] if a.error), ""):
        output.section("Latest error")
        output.paragraph(error)


def as_json(now: Description) -> dict[str, Any]:
    """An argument can be what JSON has no form for, such as a dict whose keys are tuples."""

    def plain(value: Any) -> Any:
        try:
            output.to_json(value)
        except TypeError:
            return repr(value)
        return value

    return vars(now) | {"arguments": {name: plain(value) for name, value in now.arguments.items()}}


def reason(client: SyncClient, now: Description) -> str | None:
    """Why it is held up, which only lists say."""
    if now.closed_at:
        return None
    same_id = client.list(f"{now.kind.title()}Id = {quoted(now.id)}", kind=now.kind)
    return next((run.reason for run in same_id if run.run_id == now.run_id), None)


def _values(client: SyncClient, now: Description) -> dict[str, Any]:
    """Its input, and its result or error."""
    request: Any
    if now.kind == "activity":
        request = api.DescribeActivityExecutionRequest(
            activity_id=now.id, run_id=now.run_id, include_input=True, include_outcome=True
        )
        reply = session.call(client, request)
        input, outcome = reply.input, reply.outcome
    else:
        request = api.GetWorkflowExecutionHistoryRequest(maximum_page_size=1)
        request.execution.workflow_id, request.execution.run_id = now.id, now.run_id
        first = session.call(client, request).history.events[0]
        input, outcome = events.attributes_of(first).input, None
        if now.closed_at:
            closing = HistoryEventFilterType.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT
            request.history_event_filter_type = closing
            outcome = events.attributes_of(session.call(client, request).history.events[-1])
    failure = getattr(outcome, "failure", Failure())
    return {
        "input": [values.peek_json(Payloads(payloads=[each])) for each in input.payloads],
        "result": values.peek_json(getattr(outcome, "result", Payloads())),
        "error": format_traceback(failure) or headline(failure) or getattr(outcome, "reason", None),
    }


def history(common: Common, id: str, run_id: str | None) -> None:
    with session.connect(common, "read") as client:
        found = client.handle(id, run_id=run_id, kind="workflow").history()
    if common.json:
        print(output.clean(found.to_json(), keep="\n"))
    else:
        output.table(map(_event_row, found.events), ("id", "time", "event", "details"))


def _event_row(event: HistoryEvent) -> dict[str, Any]:
    details = []
    for field, value in events.attributes_of(event).ListFields():
        if field.name in ("activity_type", "workflow_type"):
            details.append(value.name)
        elif field.name == "failure":
            details.append(headline(value))
        elif field.name in ("input", "result"):
            listed = value if type(value) is Payloads else Payloads(payloads=[value])
            details.append(output.to_json(values.peek_json(listed), indent=None)[:80])
        elif field.name in ("signal_name", "marker_name", "reason", "operation"):
            details.append(value)
    return {
        "id": event.event_id,
        "time": event.event_time.ToDatetime(UTC),
        "event": events.name_of(event),
        "details": " ".join(details),
    }
