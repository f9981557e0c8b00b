"""`perdure schedule`."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from perdure.cli import inputs, output, session
from perdure.cli.commands.common import Common
from perdure.core import limits
from perdure.sdk import Function, Schedule, ScheduleDescription, SyncScheduleHandle
from perdure.sdk.schedule import Overlap


def define(
    common: Common, schedule: Schedule, function: Function[..., Any], args: list[Any]
) -> None:
    with session.connect(common, "create") as client:
        _report(common, client.schedule(schedule, function, *args).describe())


def list_(common: Common, filter: str) -> None:
    with session.connect(common, "read") as client:
        found = list(client.schedules(filter))
    rows = [vars(each) | {"next": None if each.paused else each.upcoming[:1]} for each in found]
    columns = ("id", "type", "when", "time_zone", "paused", "next", "note")
    none = "No schedule matches." if filter else "There are no schedules."
    output.rows(found if common.json else rows, columns, common.json, none)


def show(common: Common, id: str) -> None:
    with session.connect(common, "read") as client:
        now = client.schedule_handle(id).describe()
    if common.json:
        output.print_json(now)
        return
    shown = vars(now) | {"upcoming": now.upcoming[:3], "recent": None}
    output.fields(shown)
    if now.recent:
        output.section("Latest runs")
        output.table(now.recent, ("id", "status", "due_at", "started_at"))


def change(common: Common, id: str, act: Callable[[SyncScheduleHandle], object]) -> None:
    with session.connect(common) as client:
        act(handle := client.schedule_handle(id))
        _report(common, handle.describe())


def trigger(common: Common, id: str, overlap: Overlap | None) -> None:
    def act(handle: SyncScheduleHandle) -> None:
        triggered = handle.trigger(overlap)
        if triggered.outcome == "started":
            output.note(f"Started {triggered.id}.")
        elif triggered.outcome == "skipped":
            output.note("Skipped, since an earlier run is open; see --overlap.")
        else:
            output.note("It starts when the earlier run has ended.")

    change(common, id, act)


def backfill(common: Common, id: str, start: str, end: str, overlap: Overlap, yes: bool) -> None:
    def act(handle: SyncScheduleHandle) -> None:
        zone = handle.describe().time_zone
        first, last = inputs.moment(start, zone), inputs.moment(end, zone)
        count = len(handle.times(first - timedelta(microseconds=1), last))
        times = f"{count:,}{' or more' if count == limits.PAGE_SIZE else ''} of its times"
        if count and not yes:
            output.confirm(f"Run {id} for {times}?")
        handle.backfill(first, last, overlap)
        output.note(f"Backfilling {times}.")

    change(common, id, act)


def delete(common: Common, id: str, yes: bool) -> None:
    with session.connect(common) as client:
        handle = client.schedule_handle(id)
        if not yes:
            output.confirm(f"Delete the schedule {id}, of {handle.describe().type}?")
        handle.delete()
    output.done(common.json, f"Deleted the schedule {id}.", {"id": id})


def _report(common: Common, now: ScheduleDescription) -> None:
    if common.json:
        output.print_json(now)
    elif now.paused:
        output.note(f"The schedule {now.id} is paused.")
    elif now.upcoming:
        output.note(f"The schedule {now.id} next runs at {output.cell(now.upcoming[0])}.")
    else:
        output.note(f"The schedule {now.id} has no time in sight, and runs only when triggered.")
