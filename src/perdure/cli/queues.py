"""`perdure queue`."""

from typing import Any

from perdure.cli import output, session
from perdure.cli.commands.common import Common
from perdure.core.errors import NotFound
from perdure.protocol.insight import GetHealth
from perdure.sdk.durations import optional_datetime


def list_(common: Common) -> None:
    queues = _queues(common)
    rows = queues if common.json else [each | {"workers": len(each["workers"])} for each in queues]
    columns = ("name", "kind", "waiting", "oldest_at", "workers", "per_second")
    output.rows(rows, columns, common.json, "No queue has tasks or workers.")


def show(common: Common, name: str) -> None:
    kinds = [each for each in _queues(common) if each["name"] == name]
    if not kinds:
        raise NotFound(f"the queue {name!r} has no tasks or workers; see `perdure queue list`")
    if common.json:
        output.print_json(kinds)
        return
    for each in kinds:
        output.section(f"{each['kind'].title()} tasks")
        output.fields(each | {"name": None, "kind": None, "workers": each["workers"] or "none"})


def limit(common: Common, name: str, per_second: float | None) -> None:
    with session.connect(common) as client:
        client.limit_queue(name, per_second=per_second)
    rate = "any number of" if per_second is None else f"at most {per_second:g}"
    said = f"The queue {name} starts {rate} attempts a second."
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
