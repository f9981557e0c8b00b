"""The backlog of every queue."""

from perdure.core.activity.state import ACTIVITY_QUEUE
from perdure.core.time import SECOND, Instant
from perdure.engine import Read, Reader
from perdure.protocol.backlogs import Backlog, Backlogs, ListBacklogs
from perdure.protocol.messages import Kind

_MOST_QUEUES = 1000


def list_backlogs(_: ListBacklogs) -> Read:
    def run(reader: Reader, now: Instant) -> Backlogs:
        entries = []
        for namespace, queue, type, tasks, since in reader.longest_backlogs(_MOST_QUEUES):
            age = max(now - since, 0) / SECOND
            kind: Kind = "activity" if type == ACTIVITY_QUEUE else "workflow"
            entries.append(Backlog(namespace, queue, kind, tasks, age))
        return Backlogs(entries)

    return Read(run)
