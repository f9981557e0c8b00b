"""`perdure workflow`."""

from typing import Annotated

from cyclopts import App, Parameter

from perdure.cli.executions import add_reading, add_starting, add_stopping
from perdure.cli.support import actions, inputs, showing
from perdure.cli.support.actions import Targets
from perdure.cli.support.options import (
    EVERYTHING,
    USUAL,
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
from perdure.core.errors import InvalidArgument

app = App(name="workflow")
add_starting(app, "workflow")
add_reading(app, "workflow")
add_stopping(app, "workflow")

Name = Annotated[str, Parameter(help="The name that the workflow handles it by.")]


@app.command
def show(id: Id, /, *, run_id: RunId = None, common: Common = USUAL) -> None:
    """Show its state, input and result, and its open activities and children."""
    showing.show(common, "workflow", id, run_id)


@app.command
def history(id: Id, /, *, run_id: RunId = None, common: Common = USUAL) -> None:
    """List its events. As JSON, they can be replayed."""
    showing.history(common, id, run_id)


@app.command
def reset(
    *ids: Ids,
    to_event: int | None = None,
    run_id: RunId = None,
    yes: Yes = False,
    chosen: Selection = EVERYTHING,
    common: Common = USUAL,
) -> None:
    """Run them again from the start, as new runs. An open run is terminated.

    Parameters
    ----------
    to_event
        Keep what came before the step that has this event in `history`.
    """
    targets = Targets(common, "workflow", ids, chosen, yes, run_id)
    targets.each("reset", lambda handle: handle.reset(to_event=to_event))


@app.command
def resume(
    *ids: Ids,
    force: bool = False,
    per_second: Rate = 100,
    yes: Yes = False,
    chosen: Selection = EVERYTHING,
    common: Common = USUAL,
) -> None:
    """Go on from the step that failed. Finished steps keep their results.

    Parameters
    ----------
    force
        Go on although steps began after the failure, and may have undone earlier ones.
    """
    actions.resume(Targets(common, "workflow", ids, chosen, yes), per_second, force)


@app.command
def pause(
    *ids: Ids, reason: Reason = "", chosen: Selection = EVERYTHING, common: Common = USUAL
) -> None:
    """Hold their code, and start no more attempts. Running ones finish, and signals are kept."""
    Targets(common, "workflow", ids, chosen).each("pause", lambda handle: handle.pause(reason))


@app.command
def unpause(*ids: Ids, chosen: Selection = EVERYTHING, common: Common = USUAL) -> None:
    """Let them go on."""
    Targets(common, "workflow", ids, chosen).each("unpause", lambda handle: handle.unpause())


@app.command
def move(
    *ids: Ids,
    to: str | None = None,
    unpin: bool = False,
    yes: Yes = False,
    chosen: Selection = EVERYTHING,
    common: Common = USUAL,
) -> None:
    """Pin them to a build. One that the build cannot replay stays where it is.

    Parameters
    ----------
    to
        The build.
    unpin
        Undo an earlier move.
    """
    if (to is None) != unpin:
        raise InvalidArgument("give either --to BUILD or --unpin")
    Targets(common, "workflow", ids, chosen, yes).each("move", lambda handle: handle.move(to))


@app.command
def signal(
    name: Name,
    /,
    *ids: Ids,
    value: Value = None,
    input: InputFile = None,
    yes: Yes = False,
    chosen: Selection = EVERYTHING,
    common: Common = USUAL,
) -> None:
    """Send them a signal."""
    targets = actions.Targets(common, "workflow", ids, chosen, yes)
    actions.signal(targets, name, inputs.one_value(value, input))


@app.command
def query(
    name: Name,
    id: Id,
    /,
    *,
    value: Value = None,
    input: InputFile = None,
    run_id: RunId = None,
    common: Common = USUAL,
) -> None:
    """Ask it a question, and print the answer as JSON."""
    actions.query(common, id, run_id, name, inputs.at_most_one(value, input))


@app.command
def update(
    name: Name, id: Id, /, *, value: Value = None, input: InputFile = None, common: Common = USUAL
) -> None:
    """Send it an update, and print the result as JSON."""
    actions.update(common, id, name, inputs.one_value(value, input))
