from typing import Annotated, Literal

from cyclopts import App, Parameter

from perdure.cli.commands.common import (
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

app = App(name="schedule")

Overlap = Literal[
    "skip", "buffer_one", "buffer_all", "cancel_other", "terminate_other", "allow_all"
]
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
    import perdure
    from perdure.cli import executions, inputs, schedules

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
    schedules.define(common, schedule, function, inputs.arguments(values, input))


@app.command(name="list")
def list_(*, filter: str = "", common: Common = USUAL) -> None:
    """List them, each with its next time.

    Parameters
    ----------
    filter
        A condition, such as "TemporalSchedulePaused = true".
    """
    from perdure.cli import schedules

    schedules.list_(common, filter)


@app.command
def show(id: Id, /, *, common: Common = USUAL) -> None:
    """Show its next times and its latest runs."""
    from perdure.cli import schedules

    schedules.show(common, id)


@app.command
def pause(id: Id, /, *, note: Note = "", common: Common = USUAL) -> None:
    """Skip its times from now on."""
    from perdure.cli import schedules

    schedules.change(common, id, lambda handle: handle.pause(note))


@app.command
def unpause(id: Id, /, *, note: Note = "", common: Common = USUAL) -> None:
    """Run it again, from its next time."""
    from perdure.cli import schedules

    schedules.change(common, id, lambda handle: handle.unpause(note))


@app.command
def trigger(
    id: Id, /, *, overlap: Annotated[Overlap | None, _OVERLAP] = None, common: Common = USUAL
) -> None:
    """Run it now."""
    from perdure.cli import schedules

    schedules.trigger(common, id, overlap)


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
    from perdure.cli import schedules

    schedules.backfill(common, id, start, end, overlap, yes)


@app.command
def delete(id: Id, /, *, yes: Yes = False, common: Common = USUAL) -> None:
    """Delete it. What it has started goes on."""
    from perdure.cli import schedules

    schedules.delete(common, id, yes)
