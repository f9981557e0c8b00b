"""What a resumed run holds of calls that its history no longer has, until it makes them again."""

import hashlib
import itertools
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace
from temporalio.api.common.v1 import Payload, Payloads
from temporalio.api.history.v1 import History, HistoryEvent

from perdure.core import headers, payloads
from perdure.core.records import Records
from perdure.core.workflow import events, slices
from perdure.core.workflow.run import Run
from perdure.core.workflow.slices import Sliced
from perdure.core.workflow.state import BUFFERED, Kept, Workflow

# The call's digest, and the events of its success or, if it had none, its scheduled event.
Entry = tuple[str, bytes]
_PAGE = 20


def entry(began: HistoryEvent, remembered: Iterable[HistoryEvent]) -> Entry:
    return _digest(began), History(events=remembered).SerializeToString()


def unused(records: Records, workflow: Workflow) -> Sliced[list[Entry]]:
    parts: list[Kept] = []
    while workflow.kept and (
        page := records.parts(Kept, workflow.key, parts[-1].key[2] if parts else "", _PAGE)
    ):
        parts += page
        yield sum(slices.effort_of_bytes(len(part.events)) for part in page)
    parts.sort(key=lambda part: -part.followers)
    return [(part.key[2].partition(".")[0], part.events) for part in parts]


def keep(run: Run, entries: Iterable[Entry]) -> Sliced[None]:
    """Equal calls are answered in order. The next one is stored under the bare digest."""
    by_call: dict[str, list[bytes]] = {}
    for digest, encoded in entries:
        by_call.setdefault(digest, []).append(encoded)
    for digest, group in by_call.items():
        for number, encoded in enumerate(group):
            followers = len(group) - number - 1
            name = f"{digest}.{followers}" if number else digest
            run.records.put(Kept(Kept.key_for(run.state.key, name), encoded, followers))
            yield 1 + slices.effort_of_bytes(len(encoded))
        run.state.kept += len(group)


def answers(run: Run, began: HistoryEvent) -> bool:
    """Give a new call its earlier result. An activity that had none gets its earlier header."""
    records, digest = run.records, _digest(began)
    found = records.get(Kept, Kept.key_for(run.state.key, digest))
    if found is None:  # it may have been made by 0.2.0, which sent no metadata
        digest = _digest(began, without=payloads.KEYS)
        found = records.get(Kept, Kept.key_for(run.state.key, digest))
    if found is None:
        return False
    run.state.kept -= 1
    next_key = Kept.key_for(run.state.key, f"{digest}.{found.followers - 1}")
    if found.followers and (follower := records.get(Kept, next_key)):
        records.remove(follower)
        records.put(replace(follower, key=found.key))
    else:
        records.remove(found)
    remembered = History.FromString(found.events).events
    if events.name_of(remembered[0]) == events.name_of(began):
        events.attributes_of(began).header.MergeFrom(events.attributes_of(remembered[0]).header)
        return False
    ids = dict.fromkeys(("scheduled_event_id", "initiated_event_id"), began.event_id)
    ids["started_event_id"] = BUFFERED
    for event in remembered:
        about = events.attributes_of(event).ListFields()
        fields = {field.name: ids.get(field.name, value) for field, value in about}
        run.receive(events.name_of(event), **fields)
    return True


def _digest(began: HistoryEvent, without: Iterable[str] = ()) -> str:
    about: Any = events.attributes_of(began)
    type = getattr(about, "activity_type", None) or about.workflow_type
    call = f"{began.event_type} {type.name}\0".encode()
    ignored = about.header.fields.get(headers.IGNORED, Payload()).data
    input = Payloads(
        payloads=(x for n, x in enumerate(about.input.payloads) if n not in list(ignored))
    )
    for payload, key in itertools.product(input.payloads, without):
        payload.metadata.pop(key, None)
    return hashlib.sha256(call + input.SerializeToString(deterministic=True)).hexdigest()
