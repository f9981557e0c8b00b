from typing import Annotated

from cyclopts import App, Parameter

from perdure.cli.commands.common import USUAL, Common

app = App(name="limit")

Name = Annotated[str, Parameter(help="A limit's name, as `list` shows it, or an activity's.")]


@app.command(name="list")
def list_(*, common: Common = USUAL) -> None:
    """List them, with the attempts that run under each and those that wait for it."""
    from perdure.cli import limits

    limits.list_(common)


@app.command(name="set")
def set_(
    name: Name,
    /,
    *,
    concurrent: int | None = None,
    rate: int | None = None,
    per: str | None = None,
    common: Common = USUAL,
) -> None:
    """Set one over all workers, in place of the code's limit of that name. 0 holds all back.

    Parameters
    ----------
    concurrent
        Attempts that run at once.
    rate
        Attempts that start in a second, or in --per.
    per
        The span of --rate, such as 1m.
    """
    from perdure.cli import limits

    limits.set_(common, name, concurrent, rate, per)


@app.command
def clear(name: Name, /, *, common: Common = USUAL) -> None:
    """Undo `set`, so that the code's limit applies again, if it has one."""
    from perdure.cli import limits

    limits.clear(common, name)
