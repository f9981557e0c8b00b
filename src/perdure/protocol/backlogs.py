"""The backlog of every queue, for metrics."""

from perdure.protocol.messages import Kind, Message


class ListBacklogs(Message):
    """The reply is a Backlogs, with the longest first."""


class Backlog(Message):
    namespace: str
    queue: str
    kind: Kind
    tasks: int
    oldest_seconds: float
    added_per_second: float = 0
    dispatched_per_second: float = 0


class Backlogs(Message):
    entries: list[Backlog]
