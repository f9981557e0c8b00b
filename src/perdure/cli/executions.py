"""Starting, listing and waiting for activities and workflows."""

import sys
from datetime import UTC, datetime
from itertools import islice
from typing import Any

import perdure
from perdure.cli import inputs, output, session, showing
from perdure.cli.commands.common import Common, Kind, Selection
from perdure.sdk import Description, Function, InvalidArgument, Status, SyncHandle
from perdure.sdk.views import Summary

_TIMED_OUT = 124  # as timeout(1) exits


def function(kind: Kind, name: str, options: dict[str, Any]) -> Function[..., Any]:
    remote = perdure.remote(name, kind="workflow") if kind == "workflow" else perdure.remote(name)
    return remote.options(**options)


def start(
    common: Common, kind: Kind, name: str, args: list[Any], options: dict[str, Any], wait: bool
) -> None:
    call = function(kind, name, options)
    with session.connect(common, "create") as client:
        handle = client.start(call, *args)
        if wait:
            output.note(f"Started {handle.id}.")
            _print_result(handle, None)
        elif common.json:
            output.print_json({"id": handle.id, "run_id": handle.run_id})
        else:
            print(output.clean(handle.id))


def list_(common: Common, kind: Kind, chosen: Selection, limit: int) -> None:
    if limit < 0:
        raise InvalidArgument("--limit cannot be negative")
    filter = inputs.filter_text(kind, chosen)
    with session.connect(common, "read") as client:
        entries = islice(session.entries(client, kind, filter), limit + 1 if limit else None)
        found = [
            vars(Summary.of(entry)) | ({"workflow": entry.workflow.id} if entry.workflow else {})
            for entry in entries
        ]
    columns = ["id", "type", "queue", "status", "scheduled_at", "closed_at", "reason"]
    if found and "workflow" in found[0]:
        columns.insert(0, "workflow")
    none = f"No {kind} matches." if filter else f"There is no {kind} to list."
    output.rows(found[: limit or None], columns, common.json, none)
    if len(found) > limit > 0:
        output.note(f"There are more than these {limit}; --limit 0 lists all.")


def count(common: Common, kind: Kind, chosen: Selection) -> None:
    with session.connect(common, "read") as client:
        print(client.count(inputs.filter_text(kind, chosen), kind=kind))


def result(common: Common, kind: Kind, id: str, run_id: str | None, timeout: str | None) -> None:
    with session.connect(common, "wait") as client:
        _print_result(client.handle(id, run_id=run_id, kind=kind), timeout)


def _print_result(handle: SyncHandle[Any], timeout: str | None) -> None:
    try:
        with output.spinner(f"Waiting for {handle.id}"):
            value = handle.result(inputs.duration(timeout))
    except TimeoutError as error:
        output.note(f"perdure: {error}")
        sys.exit(_TIMED_OUT)
    output.print_json(value)


def watch(common: Common, kind: Kind, id: str, run_id: str | None) -> None:
    status, said = Status.RUNNING, ""
    with session.connect(common, "wait") as client:
        for now in client.handle(id, run_id=run_id, kind=kind).watch():
            status = now.status
            if common.json:
                output.print_json(now, indent=None)
            elif (line := _progress(now, showing.reason(client, now))) != said:
                time = f"{datetime.now(UTC).astimezone():%H:%M:%S}"
                print(time, output.clean(said := line), flush=True)
    if status is not Status.COMPLETED:
        sys.exit(1)


def _progress(now: Description, reason: str | None) -> str:
    parts = [now.state or now.status.value.lower()]
    if now.kind == "activity" or now.attempt > 1:
        parts.append(f"attempt {now.attempt}")
    if now.activities:
        parts.append("in " + ", ".join(dict.fromkeys(step.type for step in now.activities)))
    if now.heartbeat_details is not None:
        parts.append(f"at {output.to_json(now.heartbeat_details, indent=None)[:200]}")
    trouble = reason or (now.status is not Status.COMPLETED and now.last_error)
    return ", ".join(parts) + (f": {trouble}" if trouble else "")
