"""`perdure damaged`."""

from perdure.cli.support import output, session
from perdure.cli.support.options import USUAL, Common
from perdure.protocol.insight import ListDamaged
from perdure.sdk.durations import to_datetime


def damaged(*, common: Common = USUAL) -> None:
    """List the stored records that the engine cannot process, and passes over."""
    with session.connect(common, "read") as client:
        records = session.call(client, ListDamaged(common.namespace)).records
    rows = [
        {"key": one.key, "id": one.id, "noted_at": to_datetime(one.noted_at), "reason": one.reason}
        for one in records
    ]
    output.rows(rows, ["key", "id", "noted_at", "reason"], common.json, "No record is set aside.")
