"""The backlog of every queue."""

from perdure.core.nexus.state import NEXUS_QUEUE, OUTBOUND_QUEUE
from perdure.core.queue import QueueRates
from perdure.core.record import ACTIVITY_QUEUE
from perdure.core.time import SECOND, Instant
from perdure.engine import Read, Reader
from perdure.protocol.backlogs import Backlog, Backlogs, ListBacklogs

_MOST_QUEUES = 1000
_KINDS = {ACTIVITY_QUEUE: "activity", NEXUS_QUEUE: "nexus", OUTBOUND_QUEUE: "outbound"}


def list_backlogs(_: ListBacklogs) -> Read:
    def run(reader: Reader, now: Instant) -> Backlogs:
        rates = {one.queue: one.per_second(now) for one in reader.load_all(QueueRates)}
        waiting = {row[:3]: row[3:] for row in reader.longest_backlogs(_MOST_QUEUES)}
        entries = []
        for key in list(waiting | {key: None for key in rates if any(rates[key])})[:_MOST_QUEUES]:
            tasks, since = waiting.get(key, (0, now))
            kind = _KINDS.get(key[2], "workflow")
            age = max(now - since, 0) / SECOND
            entries.append(Backlog(key[0], key[1], kind, tasks, age, *rates.get(key, (0, 0))))
        return Backlogs(entries)

    return Read(run)
