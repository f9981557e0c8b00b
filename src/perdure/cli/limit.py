"""`perdure limit`."""

from typing import Annotated

from cyclopts import App, Parameter

from perdure.cli.support import inputs, output, session
from perdure.cli.support.options import USUAL, Common
from perdure.sdk import InvalidArgument, NotFound, SyncClient
from perdure.sdk.definitions.limit import LimitInfo

_KEYS_SHOWN = 3


app = App(name="limit")

Name = Annotated[str, Parameter(help="A limit's name, as `list` shows it, or an activity's.")]


@app.command(name="list")
def list_(*, common: Common = USUAL) -> None:
    """List them, with the attempts that run under each and those that wait for it."""
    with session.connect(common, "read") as client:
        found = client.limits()
    columns = (
        "name",
        "allows",
        "set_by",
        "used",
        "running",
        "waiting",
        "held_until",
        "busiest_keys",
    )
    rows = found if common.json else [_row(limit) for limit in found]
    output.rows(rows, columns, common.json, "There are no limits.")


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
        Attempts that start in a second, or in --per. If the limit has a cost, what they may cost.
    per
        The span of --rate, such as 1m.
    """
    if concurrent is None and rate is None:
        raise InvalidArgument("give --concurrent, --rate or both")
    if per is not None and rate is None:
        raise InvalidArgument("--per goes with --rate")
    if not (span := inputs.duration(per or "1s")):
        raise InvalidArgument("--per must be longer than 0")
    with session.connect(common) as client:
        before = _named(client, name)
        client.set_limit(name, concurrent=concurrent, rate=rate, per=span)
        now = _named(client, name)
    # A mistyped name is a new limit on nothing, so say which of the two has happened.
    change = f"It allowed {_allows(before)}" if before else "It is new, for activities of that name"
    output.done(common.json, f"The limit {name} allows {_allows(now)}. {change}.", now)


@app.command
def clear(name: Name, /, *, common: Common = USUAL) -> None:
    """Undo `set`, so that the code's limit applies again, if it has one."""
    with session.connect(common) as client:
        if (before := _named(client, name)) is None:
            raise NotFound(f"there is no limit {name!r}; see `perdure limit list`")
        client.clear_limit(name)
        now = _named(client, name)
    if now is None:
        said = f"Removed the limit {name}."
    else:
        again = "again" if before.set_by_operator else "already"
        said = f"The limit {name} is {again} the code's, and allows {_allows(now)}."
    output.done(common.json, said, now)


def _named(client: SyncClient, name: str) -> LimitInfo | None:
    return next((limit for limit in client.limits() if limit.name == name), None)


def _allows(limit: LimitInfo | None) -> str:
    parts = []
    if limit and limit.concurrent is not None:
        parts.append(f"{limit.concurrent:,} at once")
    if limit and limit.rate is not None:
        parts.append(f"{limit.rate:,} in {output.cell(limit.per)}")
    return " and ".join(parts) or "any number"


def _row(limit: LimitInfo) -> dict[str, object]:
    keys = [f"{key} ({count:,})" for key, count in limit.waiting_by_key.items() if count]
    return vars(limit) | {
        "allows": _allows(limit),
        "set_by": "operator" if limit.set_by_operator else "code",
        "busiest_keys": keys[:_KEYS_SHOWN],
    }
