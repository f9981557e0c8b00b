"""The backlog of every queue, for metrics."""

from perdure.protocol.messages import Message


class ListBacklogs(Message):
    """The reply is a Backlogs, with the longest first."""


class Backlog(Message):
    namespace: str
    queue: str
    kind: str  # activity, workflow, nexus, or outbound for the calls to a host
    tasks: int
    oldest_seconds: float
    added_per_second: float = 0
    dispatched_per_second: float = 0


class Backlogs(Message):
    entries: list[Backlog]
