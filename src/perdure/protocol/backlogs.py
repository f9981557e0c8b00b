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


class Backlogs(Message):
    entries: list[Backlog]
