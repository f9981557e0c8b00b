"""`perdure activity`."""

from typing import Annotated

from cyclopts import App, Parameter

from perdure.cli.executions import add_reading, add_starting, add_stopping
from perdure.cli.support import actions, inputs, showing
from perdure.cli.support.actions import Targets
from perdure.cli.support.options import (
    EVERYTHING,
    NO_OPTIONS,
    USUAL,
    CallOptions,
    Common,
    Id,
    Ids,
    InputFile,
    Rate,
    Reason,
    RunId,
    Selection,
    Value,
    Yes,
)

app = App(name="activity")
add_starting(app, "activity")
add_reading(app, "activity")
add_stopping(app, "activity")

Owner = Annotated[str | None, Parameter(help="The id of the workflow that it is a step of.")]


@app.command
def show(
    id: Id, /, *, run_id: RunId = None, workflow: Owner = None, common: Common = USUAL
) -> None:
    """Show its state, input and result, and each attempt with its error."""
    showing.show(common, "activity", id, run_id, workflow)


@app.command
def pause(
    *ids: Ids,
    workflow: Owner = None,
    reason: Reason = "",
    chosen: Selection = EVERYTHING,
    common: Common = USUAL,
) -> None:
    """Start no more attempts, and ask a running one to stop."""
    targets = Targets(common, "activity", ids, chosen, workflow=workflow)
    targets.each("pause", lambda handle: handle.pause(reason))


@app.command
def unpause(
    *ids: Ids, workflow: Owner = None, chosen: Selection = EVERYTHING, common: Common = USUAL
) -> None:
    """Let attempts start again."""
    targets = Targets(common, "activity", ids, chosen, workflow=workflow)
    targets.each("unpause", lambda handle: handle.unpause())


@app.command
def retry(
    *ids: Ids,
    workflow: Owner = None,
    yes: Yes = False,
    chosen: Selection = EVERYTHING,
    common: Common = USUAL,
) -> None:
    """End a backoff or a pause now. One that has failed for good is resumed.

    A filter takes only open ones, unless it names a status, a close time or an error group.
    """
    actions.retry(actions.Targets(common, "activity", ids, chosen, yes, workflow=workflow))


@app.command
def resume(
    *ids: Ids,
    per_second: Rate = 100,
    yes: Yes = False,
    chosen: Selection = EVERYTHING,
    common: Common = USUAL,
) -> None:
    """Go on with closed ones, with their input, limits, idempotency key and progress.

    A filter that names no status takes those that failed or timed out.
    """
    actions.resume(Targets(common, "activity", ids, chosen, yes), per_second)


@app.command
def reset(
    *ids: Ids,
    workflow: Owner = None,
    keep_paused: bool = False,
    clear_heartbeat: bool = False,
    restore_options: bool = False,
    yes: Yes = False,
    chosen: Selection = EVERYTHING,
    common: Common = USUAL,
) -> None:
    """Begin again at attempt 1, with no backoff. A running attempt is asked to stop.

    Parameters
    ----------
    keep_paused
        Leave the paused ones paused.
    clear_heartbeat
        Forget their progress.
    restore_options
        Undo what `edit` has changed.
    """
    Targets(common, "activity", ids, chosen, yes, workflow=workflow).each(
        "reset",
        lambda handle: handle.reset(
            keep_paused=keep_paused,
            clear_heartbeat=clear_heartbeat,
            restore_options=restore_options,
        ),
    )


@app.command
def edit(
    *ids: Ids,
    workflow: Owner = None,
    move_to: str | None = None,
    yes: Yes = False,
    options: CallOptions = NO_OPTIONS,
    chosen: Selection = EVERYTHING,
    common: Common = USUAL,
) -> None:
    """Change the options of open ones. A timeout of `none` is removed.

    Parameters
    ----------
    move_to
        Another queue.
    """
    targets = actions.Targets(common, "activity", ids, chosen, yes, workflow=workflow)
    actions.edit(targets, options, move_to)


@app.command
def complete(
    id: Id,
    result: Value = None,
    /,
    *,
    input: InputFile = None,
    workflow: Owner = None,
    common: Common = USUAL,
) -> None:
    """Give it a result by hand."""
    actions.complete(common, id, workflow, inputs.one_value(result, input))


@app.command
def fail(
    id: Id,
    message: str,
    /,
    *,
    no_retry: bool = False,
    workflow: Owner = None,
    common: Common = USUAL,
) -> None:
    """Fail its running attempt by hand.

    Parameters
    ----------
    message
        The error.
    no_retry
        Fail it for good, whatever its retry policy.
    """
    actions.fail(common, id, workflow, message, retry=not no_retry)
