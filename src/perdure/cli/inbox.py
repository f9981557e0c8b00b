"""`perdure inbox`."""

from msgspec.structs import asdict

from perdure.cli import output, session
from perdure.cli.commands.common import Common
from perdure.protocol.inbox import ListInbox, ResolveInbox
from perdure.sdk.durations import optional_datetime


def list_(common: Common) -> None:
    with session.connect(common, "read") as client:
        entries = session.call(client, ListInbox(common.namespace)).entries
    rows = [asdict(each) | {"refused_at": optional_datetime(each.refused_at)} for each in entries]
    columns = ("request_id", "id", "type", "refused_at", "reason")
    output.rows(rows, columns, common.json, "No start has been refused.")


def retry(common: Common, request_id: str) -> None:
    with session.connect(common) as client:
        session.call(client, ResolveInbox(common.namespace, request_id, retry=True))
    output.note("It is in line again. If it is refused again, it returns to the list.")


def discard(common: Common, request_id: str, yes: bool) -> None:
    if not yes:
        output.confirm(f"Discard the start {request_id}?")
    with session.connect(common) as client:
        session.call(client, ResolveInbox(common.namespace, request_id, retry=False))
    output.note("Discarded.")
