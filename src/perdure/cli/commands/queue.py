from typing import Annotated, Literal

from cyclopts import App, Parameter

from perdure.cli.commands.common import USUAL, Common

app = App(name="queue")

Name = Annotated[str, Parameter(help="The queue's name.")]


@app.command(name="list")
def list_(*, common: Common = USUAL) -> None:
    """List those that have waiting tasks, workers or a rate limit."""
    from perdure.cli import queues

    queues.list_(common)


@app.command
def show(name: Name = "default", /, *, common: Common = USUAL) -> None:
    """Show its backlog, its workers and the functions that they know."""
    from perdure.cli import queues

    queues.show(common, name)


@app.command
def limit(name: Name, rate: float | Literal["none"], /, *, common: Common = USUAL) -> None:
    """Limit how fast its activities start, over all workers.

    Parameters
    ----------
    rate
        Attempts a second. 0 holds the queue, and none lifts the limit.
    """
    from perdure.cli import queues

    queues.limit(common, name, None if rate == "none" else rate)
