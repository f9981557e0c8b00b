"""The commands that activities and workflows have in common."""

from typing import Literal

from cyclopts import App

from perdure.cli.commands.common import (
    EVERYTHING,
    NO_LABELS,
    NO_OPTIONS,
    USUAL,
    CallOptions,
    Common,
    Id,
    Ids,
    InputFiles,
    Kind,
    Labels,
    Reason,
    RunId,
    Selection,
    Values,
    Yes,
)


def add_reading(app: App, kind: Kind) -> None:
    @app.command(name="list")
    def list_(*, chosen: Selection = EVERYTHING, limit: int = 50, common: Common = USUAL) -> None:
        """List them, the open ones first, with the reason why any is held up.

        Parameters
        ----------
        limit
            The most to list. 0 is all.
        """
        from perdure.cli import executions

        executions.list_(common, kind, chosen, limit)

    @app.command
    def count(*, chosen: Selection = EVERYTHING, common: Common = USUAL) -> None:
        """Print how many there are."""
        from perdure.cli import executions

        executions.count(common, kind, chosen)

    @app.command
    def errors(*, common: Common = USUAL) -> None:
        """List the largest error groups. Other commands take one with --error."""
        from perdure.cli import groups

        groups.list_(common, kind)

    @app.command
    def result(
        id: Id, /, *, run_id: RunId = None, timeout: str | None = None, common: Common = USUAL
    ) -> None:
        """Wait for one to end and print its result as JSON. If it has none, exit with 1.

        Parameters
        ----------
        timeout
            Give up after this long, such as 90s, and exit with 124.
        """
        from perdure.cli import executions

        executions.result(common, kind, id, run_id, timeout)

    @app.command
    def watch(id: Id, /, *, run_id: RunId = None, common: Common = USUAL) -> None:
        """Print a line at each change, until it ends. Unless it completes, exit with 1."""
        from perdure.cli import executions

        executions.watch(common, kind, id, run_id)


def add_starting(app: App, kind: Kind) -> None:
    @app.command
    def start(
        name: str,
        /,
        *values: Values,
        input: InputFiles = (),
        id: str | None = None,
        queue: str = "default",
        delay: str | None = None,
        if_exists: Literal["fail", "attach", "reuse", "reuse_unless_failed"] = "fail",
        wait: bool = False,
        options: CallOptions = NO_OPTIONS,
        labels: Labels = NO_LABELS,
        common: Common = USUAL,
    ) -> None:
        """Start one and print its id. Its decorator's options do not apply: give them here.

        Parameters
        ----------
        name
            The function's name.
        id
            A new one by default.
        queue
            The queue that its worker serves.
        delay
            Start it only after this long, such as 10m.
        if_exists
            What to do if the id is in use.
        wait
            Wait for the result, and print that.
        """
        from perdure.cli import executions, inputs

        given = inputs.call_options(kind, options) | inputs.labels(kind, labels)
        given |= {"id": id, "queue": queue, "delay": inputs.duration(delay), "if_exists": if_exists}
        executions.start(common, kind, name, inputs.arguments(values, input), given, wait)

    @app.command(name="run-again")
    def run_again(
        *ids: Ids, yes: Yes = False, chosen: Selection = EVERYTHING, common: Common = USUAL
    ) -> None:
        """Start closed ones anew under their ids, with their stored input, options and limits.

        A filter that names no status takes those that failed or timed out.
        """
        from perdure.cli import actions

        actions.run_again(actions.Targets(common, kind, ids, chosen, yes))


def add_stopping(app: App, kind: Kind) -> None:
    def add(verb: Literal["cancel", "terminate", "delete"], help: str) -> None:
        @app.command(name=verb, help=help)
        def stop(
            *ids: Ids,
            run_id: RunId = None,
            reason: Reason = "",
            yes: Yes = False,
            chosen: Selection = EVERYTHING,
            common: Common = USUAL,
        ) -> None:
            from perdure.cli.actions import Targets

            Targets(common, kind, ids, chosen, yes, run_id).stop(verb, reason)

    add("cancel", "Ask them to stop. They can clean up, and may yet succeed.")
    add("terminate", "Close them now, with no cleaning up.")
    add("delete", "Remove every trace of them, terminating those that are open.")
