"""`perdure schedule`."""

from collections.abc import Callable
from datetime import timedelta
from typing import Annotated

from cyclopts import App, Parameter

import perdure
from perdure.cli import executions
from perdure.cli.support import inputs, output, session
from perdure.cli.support.options import (
    NO_LABELS,
    NO_OPTIONS,
    USUAL,
    CallOptions,
    Common,
    Id,
    InputFiles,
    Kind,
    Labels,
    Values,
    Yes,
)
from perdure.core import limits
from perdure.sdk import ScheduleDescription, SyncScheduleHandle
from perdure.sdk.definitions.schedule import Overlap

app = App(name="schedule")

_OVERLAP = Parameter(help="What to do while an earlier run is open.")
Note = Annotated[str, Parameter(help="Why, for whoever looks next.", show_default=False)]
Moment = Annotated[
    str, Parameter(help="Such as 2030-05-01T09:00, in the schedule's time zone, or now.")
]
Crons = Annotated[tuple[str, ...], Parameter(show_default=False)]


@app.command(name="set")
def set_(
    id: Id,
    kind: Kind,
    name: str,
    /,
    *values: Values,
    input: InputFiles = (),
    cron: Crons = (),
    every: str | None = None,
    offset: str = "0",
    exclude: Crons = (),
    time_zone: str = "UTC",
    start: str | None = None,
    end: str | None = None,
    jitter: str = "0",
    overlap: Annotated[Overlap, _OVERLAP] = "skip",
    catch_up: str = "365d",
    pause_on_failure: bool = False,
    max_runs: int | None = None,
    paused: bool = False,
    queue: str = "default",
    options: CallOptions = NO_OPTIONS,
    labels: Labels = NO_LABELS,
    common: Common = USUAL,
) -> None:
    """Create a schedule, or replace the one that has this id.

    Parameters
    ----------
    kind
        What it starts.
    name
        The function's name.
    cron
        A cron string, such as "0 9 * * MON-FRI". Can be repeated.
    every
        An interval, such as 15m.
    offset
        Added to each time of the interval.
    exclude
        A cron string of times to leave out. Can be repeated.
    time_zone
        That of the cron strings, such as Europe/Paris.
    start
        The earliest time, such as 2030-05-01.
    end
        The latest time.
    jitter
        Delay each run by up to this long.
    catch_up
        How late a missed time may still start.
    pause_on_failure
        Pause when a run fails or times out.
    max_runs
        Stop after this many.
    paused
        Create it paused.
    queue
        The queue that the function's worker serves.
    """
    schedule = perdure.Schedule(
        id,
        cron=cron,
        every=inputs.duration(every),
        offset=inputs.duration(offset) or 0,
        exclude=exclude,
        time_zone=time_zone,
        start=None if start is None else inputs.moment(start, time_zone),
        end=None if end is None else inputs.moment(end, time_zone),
        jitter=inputs.duration(jitter) or 0,
        overlap=overlap,
        catch_up=inputs.duration(catch_up) or 0,
        pause_on_failure=pause_on_failure,
        max_runs=max_runs,
        paused=paused,
    )
    given = inputs.call_options(kind, options) | inputs.labels(kind, labels) | {"queue": queue}
    function = executions.function(kind, name, given)
    args = inputs.arguments(values, input)
    with session.connect(common, "create") as client:
        _report(common, client.schedule(schedule, function, *args).describe())


@app.command(name="list")
def list_(*, filter: str = "", common: Common = USUAL) -> None:
    """List them, each with its next time.

    Parameters
    ----------
    filter
        A condition, such as "TemporalSchedulePaused = true".
    """
    with session.connect(common, "read") as client:
        found = list(client.schedules(filter))
    rows = [vars(each) | {"next": None if each.paused else each.upcoming[:1]} for each in found]
    columns = ("id", "type", "when", "time_zone", "paused", "next", "note")
    none = "No schedule matches." if filter else "There are no schedules."
    output.rows(found if common.json else rows, columns, common.json, none)


@app.command
def show(id: Id, /, *, common: Common = USUAL) -> None:
    """Show its next times and its latest runs."""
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


@app.command
def pause(id: Id, /, *, note: Note = "", common: Common = USUAL) -> None:
    """Skip its times from now on."""
    change(common, id, lambda handle: handle.pause(note))


@app.command
def unpause(id: Id, /, *, note: Note = "", common: Common = USUAL) -> None:
    """Run it again, from its next time."""
    change(common, id, lambda handle: handle.unpause(note))


@app.command
def trigger(
    id: Id, /, *, overlap: Annotated[Overlap | None, _OVERLAP] = None, common: Common = USUAL
) -> None:
    """Run it now."""

    def act(handle: SyncScheduleHandle) -> None:
        triggered = handle.trigger(overlap)
        if triggered.outcome == "started":
            output.note(f"Started {triggered.id}.")
        elif triggered.outcome == "skipped":
            output.note("Skipped, since an earlier run is open; see --overlap.")
        else:
            output.note("It starts when the earlier run has ended.")

    change(common, id, act)


@app.command
def backfill(
    id: Id,
    start: Moment,
    end: Moment,
    /,
    *,
    overlap: Annotated[Overlap, _OVERLAP] = "buffer_all",
    yes: Yes = False,
    common: Common = USUAL,
) -> None:
    """Run it for each of its times in a period, both ends included."""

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


@app.command
def delete(id: Id, /, *, yes: Yes = False, common: Common = USUAL) -> None:
    """Delete it. What it has started goes on."""
    with session.connect(common) as client:
        handle = client.schedule_handle(id)
        if not yes:
            output.confirm(f"Delete the schedule {id}, of {handle.describe().type}?")
        handle.delete()
    output.done(common.json, f"Deleted the schedule {id}.", {"id": id})


def change(common: Common, id: str, act: Callable[[SyncScheduleHandle], object]) -> None:
    with session.connect(common) as client:
        act(handle := client.schedule_handle(id))
        _report(common, handle.describe())


def _report(common: Common, now: ScheduleDescription) -> None:
    if common.json:
        output.print_json(now)
    elif now.paused:
        output.note(f"The schedule {now.id} is paused.")
    elif now.upcoming:
        output.note(f"The schedule {now.id} next runs at {output.cell(now.upcoming[0])}.")
    else:
        output.note(f"The schedule {now.id} has no time in sight, and runs only when triggered.")
