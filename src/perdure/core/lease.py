"""A native worker's proof of life. When it lapses, the worker's attempts run again elsewhere."""

from perdure.core.builds.state import Program
from perdure.core.record import ACTIVITY_QUEUE, WORKFLOW_QUEUE, QueueKey, Record, Value
from perdure.core.routes import Accepted, Served
from perdure.core.time import SECOND, Instant

LEASE_PERIOD = 10 * SECOND
RENEWAL_INTERVAL = 2 * SECOND


class Straggler(Value, frozen=True):
    """An attempt that the engine has ended, and whose code may still run."""

    activity: int
    pickup: int
    counters: tuple[str, ...]  # which still count it


class Lease(Record, frozen=True):
    key: int  # chosen by the worker; negative, which no other record's key is
    namespace: str
    identity: str
    serves: dict[str, list[str]]  # the names that the worker knows, by queue
    expires_at: Instant
    check_at: Instant  # lags behind renewals, so that they move no timer
    notices: int = 0  # rises when one of the worker's attempts should stop
    workflows: dict[str, list[str]] = {}  # noqa: RUF012 (like `serves`, which is for activities)
    claims: int = 0  # rises so that a batch which is ending the lease notices a new attempt
    accepted: dict[int, dict[str, Accepted]] = {}  # noqa: RUF012 (by queue type and queue)
    flow_queue: str = ""
    stragglers: dict[bytes, Straggler] = {}  # noqa: RUF012 (by token)
    build: str = ""
    started_at: Instant = 0
    slots: dict[str, tuple[int, int]] = {}  # noqa: RUF012 (by queue: those in use, and all)
    has_schedules: bool = False

    def program(self) -> Program:
        """Without the flows that it has loaded, which are no part of its code."""
        workflows = {
            queue: [name for name in names if queue != self.flow_queue or "@" not in name]
            for queue, names in self.workflows.items()
        }
        names = {ACTIVITY_QUEUE: self.serves, WORKFLOW_QUEUE: workflows}
        return Program(names, self.accepted, self.flow_queue)

    def names(self, queue_type: int) -> dict[str, list[str]]:
        return self.serves if queue_type == ACTIVITY_QUEUE else self.workflows

    def served(self, queue: QueueKey) -> Served | None:
        """None if it takes whatever is there, as on its sticky queue."""
        _, name, type = queue
        if (names := self.names(type).get(name)) is None:
            return None
        return Served(names, self.accepted.get(type, {}).get(name, {}), name == self.flow_queue)

    def wake_at(self) -> Instant:
        return self.check_at

    def is_hot(self) -> bool:
        return True
