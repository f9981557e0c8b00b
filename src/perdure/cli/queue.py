"""`perdure queue`."""

from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from perdure.cli.support import output, session
from perdure.cli.support.options import USUAL, Common
from perdure.core.errors import NotFound
from perdure.protocol.insight import GetHealth
from perdure.sdk.durations import optional_datetime

app = App(name="queue")

Name = Annotated[str, Parameter(help="The queue's name.")]


@app.command(name="list")
def list_(*, common: Common = USUAL) -> None:
    """List those that have waiting tasks, workers or a rate limit."""
    queues = _queues(common)
    rows = queues if common.json else [each | {"workers": len(each["workers"])} for each in queues]
    columns = ("name", "kind", "waiting", "oldest_at", "workers", "per_second")
    output.rows(rows, columns, common.json, "No queue has tasks or workers.")


@app.command
def show(name: Name = "default", /, *, common: Common = USUAL) -> None:
    """Show its backlog, its workers and the functions that they know."""
    kinds = [each for each in _queues(common) if each["name"] == name]
    if not kinds:
        raise NotFound(f"the queue {name!r} has no tasks or workers; see `perdure queue list`")
    if common.json:
        output.print_json(kinds)
        return
    for each in kinds:
        output.section(f"{each['kind'].title()} tasks")
        output.fields(each | {"name": None, "kind": None, "workers": each["workers"] or "none"})


@app.command
def limit(name: Name, rate: float | Literal["none"], /, *, common: Common = USUAL) -> None:
    """Limit how fast its activities start, over all workers.

    Parameters
    ----------
    rate
        Attempts a second. 0 holds the queue, and none lifts the limit.
    """
    per_second = None if rate == "none" else rate
    with session.connect(common) as client:
        client.limit_queue(name, per_second=per_second)
    allowed = "any number of" if per_second is None else f"at most {per_second:g}"
    said = f"The queue {name} starts {allowed} attempts a second."
    output.done(common.json, said, {"name": name, "per_second": per_second})


def _queues(common: Common) -> list[dict[str, Any]]:
    with session.connect(common, "read") as client:
        queues = session.call(client, GetHealth(common.namespace)).queues
    return [
        {
            "name": queue.name,
            "kind": queue.kind,
            "waiting": queue.waiting,
            "oldest_at": optional_datetime(queue.oldest_at),
            "workers": queue.workers,
            "functions": queue.names,
            "per_second": queue.rate,
        }
        for queue in queues
    ]
