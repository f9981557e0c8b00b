"""How large the database is, and what takes the space."""

from collections import Counter

from perdure.core.time import Instant
from perdure.engine import Reader
from perdure.engine.operations import Read
from perdure.protocol import insight

_PARTS = {
    **dict.fromkeys(("activities", "briefs", "attempts"), "activities"),
    **dict.fromkeys(("workflows", "history", "parts"), "workflows"),
    **dict.fromkeys(("ready", "timers", "leased", "inbox"), "queues"),
    "streams": "streams",
}


def get_storage(request: insight.GetStorage) -> Read:
    def run(reader: Reader, _: Instant) -> insight.Storage:
        if not request.with_parts:
            return insight.Storage(reader.size(), {})
        parts = Counter(dict.fromkeys(_PARTS.values(), 0))
        for table, size in reader.table_sizes().items():
            parts[_PARTS.get(table, "other")] += size
        whole = max(reader.size(), parts.total())
        return insight.Storage(whole, {**parts, "free": whole - parts.total()})

    return Read(run)
