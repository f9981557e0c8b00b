"""Running a closed execution again, from the bytes and the options that are stored."""

from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace
from temporalio.api.common.v1 import Header, Payload, Payloads

from perdure.core import declaring, limit_counters, payloads
from perdure.core.activity import rows
from perdure.core.activity import starting as activity_starting
from perdure.core.activity.state import COMPLETED, Activity, ActivityInput
from perdure.core.errors import WrongState
from perdure.core.namespace import Namespace
from perdure.core.options import FIRST_KEY_HEADER
from perdure.core.records import Records
from perdure.core.stream import rules as stream_rules
from perdure.core.time import Span
from perdure.core.workflow import events, history, starting
from perdure.core.workflow.state import Workflow

# What a run got from the one before it, or from its schedule, and not from its caller.
_INHERITED = ("continued_failure", "last_completion_result")
_OF_SCHEDULES = ("TemporalScheduledById", "TemporalScheduledStartTime")


def activity(
    records: Records,
    base: Activity,
    id: str,
    input: Payloads | None,
    request_id: str,
    delay: Span = 0,
) -> Activity:
    """A new run under `id`, without the old one's delay. `input` replaces the stored one."""
    latest = records.latest(Activity, base.namespace, id)
    if latest is not None and request_id and latest.request_id == request_id:
        return latest
    _check(base, None if latest is None or latest.superseded else latest, id)
    given = _input(rows.input_of(records, base), base, input, is_same_work=id == base.id)
    about = (
        base.namespace,
        id,
        base.type,
        request_id,
        replace(base.options, start_delay=delay),
        given,
    )
    declared = _declared(records, base.namespace, given.header)._replace(origin=base.origin)
    attributes = base.search_attributes
    return activity_starting.begin(records, *about, declared, latest, search_attributes=attributes)


def resume_activity(records: Records, base: Activity, request_id: str) -> Activity:
    """The same work goes on, from its last heartbeat's progress, and so do its streams."""
    if base.request_id == request_id != "":  # the caller missed the reply, and names no run
        return base
    if base.phase is COMPLETED or not base.closed_at:
        raise WrongState(
            f"{base.id} is {base.phase.text}; only an activity that failed, timed out, or was "
            "terminated or cancelled can be resumed"
        )
    latest = records.latest(Activity, base.namespace, base.id)
    delay = max(base.first_due_at() - records.now, 0)  # it was stopped before its time had come
    again = activity(records, base, base.id, None, request_id, delay)
    if again is latest:
        return again
    again = replace(again, heartbeat_details=base.heartbeat_details, handling=base.handling)
    if base.streams:
        ended, streams = stream_rules.hand_on(base.streams, base.run_id, again.run_id, True)
        records.put(replace(records.get(Activity, base.key) or base, streams=ended))
        again = replace(again, streams=streams)
    records.put(again)
    return again


def workflow(
    records: Records, base: Workflow, id: str, input: Payloads | None, request_id: str
) -> Workflow:
    """As for an activity. The new run has no parent."""
    latest = starting.current(records, base.namespace, id)
    if latest is not None and request_id and latest.request_id == request_id:
        return latest
    _check(base, latest, id)
    began = history.event(records, base, 1)
    first = starting.carried(events.attributes_of(began))
    first.workflow_id = id
    for name in _INHERITED:
        first.ClearField(name)  # type: ignore[arg-type]
    for name in _OF_SCHEDULES:
        first.search_attributes.indexed_fields.pop(name, None)
    if input is not None:
        first.input.CopyFrom(edited(first.input, input))
    envelope = events.pick(began, "user_metadata")
    run = starting.begin(records, base.namespace, first, request_id=request_id, **envelope)
    run.schedule_task()
    return run.save()


def _check(base: Activity | Workflow, latest: Any, id: str) -> None:
    if not base.closed_at:
        raise WrongState(f"{base.id} has not ended, so it cannot run again")
    if id == base.id and (latest is None or latest.key != base.key):
        raise WrongState(f"a later run of {id} has followed this one")
    if latest is not None and not latest.closed_at:
        raise WrongState(f"the id {id} is in use by a run that is open")


def _input(
    stored: ActivityInput, base: Activity, input: Payloads | None, is_same_work: bool
) -> ActivityInput:
    header = Header.FromString(stored.header)
    if input is not None or not is_same_work or base.phase is COMPLETED:
        header.fields.pop(FIRST_KEY_HEADER, None)
    elif FIRST_KEY_HEADER not in header.fields:
        # An attempt that did not succeed may still have had its effect.
        first_key = Payload(metadata={"encoding": b"binary/plain"}, data=base.run_id.encode())
        header.fields[FIRST_KEY_HEADER].CopyFrom(first_key)
    if input is not None:  # keys come from the arguments, so the worker will work them out anew
        header.fields.pop(limit_counters.HEADER, None)
    given = replace(stored, header=header.SerializeToString())
    if input is None:
        return given
    return replace(
        given, payloads=edited(Payloads.FromString(stored.payloads), input).SerializeToString()
    )


def _declared(records: Records, name: str, header: bytes) -> declaring.Declared:
    """Its limits, under today's rules: an old run must not bring back the rules of old code."""
    declared, namespace = declaring.asked_in(header), records.get(Namespace, name)
    known = namespace.limits if namespace else {}
    unknown = [one for one in declared.asked if not (one.name in known and known[one.name].by_code)]
    return declared._replace(asked=unknown)


def edited(stored: Payloads, typed: Payloads) -> Payloads:
    """An unchanged value keeps its payload. A changed one keeps only its parameter's name."""
    merged = Payloads()
    merged.CopyFrom(typed)
    for old, new in zip(stored.payloads, merged.payloads, strict=False):
        if _content(old) == _content(new):
            new.CopyFrom(old)
        else:
            kept = {payloads.NAME, payloads.KEYWORDS, payloads.FAILURE}.intersection(old.metadata)
            new.metadata.update({key: old.metadata[key] for key in kept})
    return merged


def _content(payload: Payload) -> tuple[bytes, bytes]:
    encoding, data = payload.metadata.get("encoding", b""), payload.data
    with suppress(msgspec.DecodeError):
        data = msgspec.json.format(data, indent=-1) if encoding.startswith(b"json/") else data
    return encoding, data
