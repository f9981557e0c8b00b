"""`perdure inbox`."""

from typing import Annotated

from cyclopts import App, Parameter
from msgspec.structs import asdict

from perdure.cli.support import output, session
from perdure.cli.support.options import USUAL, Common, Yes
from perdure.protocol.inbox import ListInbox, ResolveInbox
from perdure.sdk.durations import optional_datetime

app = App(name="inbox")

RequestId = Annotated[str, Parameter(help="The request id, as `perdure inbox list` shows it.")]


@app.command(name="list")
def list_(*, common: Common = USUAL) -> None:
    """List the latest 1,000, each with the reason why it could not start."""
    with session.connect(common, "read") as client:
        entries = session.call(client, ListInbox(common.namespace)).entries
    rows = [asdict(each) | {"refused_at": optional_datetime(each.refused_at)} for each in entries]
    columns = ("request_id", "id", "type", "refused_at", "reason")
    output.rows(rows, columns, common.json, "No start has been refused.")


@app.command
def retry(request_id: RequestId, /, *, common: Common = USUAL) -> None:
    """Try to start it again."""
    with session.connect(common) as client:
        session.call(client, ResolveInbox(common.namespace, request_id, retry=True))
    output.note("It is in line again. If it is refused again, it returns to the list.")


@app.command
def discard(request_id: RequestId, /, *, yes: Yes = False, common: Common = USUAL) -> None:
    """Remove it, so that it never starts."""
    if not yes:
        output.confirm(f"Discard the start {request_id}?")
    with session.connect(common) as client:
        session.call(client, ResolveInbox(common.namespace, request_id, retry=False))
    output.note("Discarded.")
