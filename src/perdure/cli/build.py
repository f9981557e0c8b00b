"""`perdure build` and `perdure workers`."""

import math
import sys
import time
from typing import Annotated

from cyclopts import App, Parameter

from perdure.cli.support import inputs, output, session
from perdure.cli.support.options import USUAL, Common
from perdure.core.failures import headline
from perdure.protocol.builds import ListHeldRuns
from perdure.sdk import BuildInfo, NotFound

app = App(name="build")

Name = Annotated[str, Parameter(help="The build's name, as `list` shows it.")]
_TURN_SECONDS = 2  # after which it says why it waits
_TIMED_OUT = 124  # as timeout(1) exits


def workers(*, common: Common = USUAL) -> None:
    """List the workers that are alive, with their builds, queues and slots."""
    with session.connect(common, "read") as client:
        found = client.workers()
    rows = [vars(one) | {"busy": f"{one.used_slots} of {one.slots}"} for one in found]
    columns = ("identity", "build", "queues", "busy", "seen_at", "names")
    output.rows(found if common.json else rows, columns, common.json, "No worker is alive.")


@app.command(name="list")
def list_(*, common: Common = USUAL) -> None:
    """List them, the newest first, and say which are still needed."""
    with session.connect(common, "read") as client:
        found = client.builds()
    rows = [vars(one) | {"state": _state(one)} for one in found]
    columns = ("name", "state", "workers", "open_runs", "queues", "created_at")
    output.rows(rows, columns, common.json, "No worker has run yet.")


def _state(build: BuildInfo) -> str:
    if build.percent is not None:
        return f"ramping at {build.percent:g}%"
    if build.is_current:
        return "current, promoted" if build.is_promoted else "current"
    return "needed" if build.is_needed else "not needed"


@app.command
def show(name: Name, /, *, common: Common = USUAL) -> None:
    """List the oldest 100 open runs that are on it, and why each has not moved."""
    with session.connect(common, "read") as client:
        if all(build.name != name for build in client.builds()):
            raise NotFound(f"there is no build {name!r}; see `perdure build list`")
        held = session.call(client, ListHeldRuns(common.namespace, name)).entries
    rows = [
        {
            "id": run.id,
            "run_id": run.run_id,
            "type": run.type,
            "pinned": run.is_pinned,
            "refused_by": run.refused_by or None,
            "reason": run.failure and headline(run.failure),
        }
        for run in held
    ]
    columns = ("id", "type", "pinned", "refused_by", "reason")
    output.rows(rows, columns, common.json, "No open run is on it.")


@app.command
def promote(name: Name, /, *, percent: float = 100, common: Common = USUAL) -> None:
    """Make it the current build. To roll back, promote an older one.

    Parameters
    ----------
    percent
        Give it only this share of the work. 0 ends its ramp.
    """
    with session.connect(common) as client:
        client.promote_build(name, percent=percent)
    said = (
        f"{name} is current. Later builds get new work only once they are promoted."
        if percent == 100
        else f"{name} gets {percent:g}% of the work."
    )
    output.done(common.json, said, {"name": name, "percent": percent})


@app.command
def prefer_newest(*, common: Common = USUAL) -> None:
    """Undo every promotion, so that a new build gets work as soon as it has a worker."""
    with session.connect(common) as client:
        client.prefer_newest_build()
    output.done(common.json, "The newest builds are preferred.", {})


@app.command
def wait(name: Name, /, *, timeout: str | None = None, common: Common = USUAL) -> None:
    """Wait until its workers can be stopped. From now on it gets no work that others can do.

    Parameters
    ----------
    timeout
        Give up after this long, such as 10m, and exit with 124.
    """
    span, said = inputs.duration(timeout), ""
    deadline = time.monotonic() + (span.total_seconds() if span else math.inf)
    with session.connect(common) as client:
        while True:
            try:
                client.wait_for_build(
                    name, max(min(deadline - time.monotonic(), _TURN_SECONDS), 0.1)
                )
                break
            except TimeoutError as error:
                if str(error) != said:
                    output.note(f"Waiting: {(said := str(error))}.")
                if time.monotonic() >= deadline:
                    sys.exit(_TIMED_OUT)
    output.done(common.json, f"{name} is no longer needed.", {"name": name})
