"""A native worker's proof of life. When it lapses, the worker's attempts run again elsewhere."""

from perdure.core.activity.state import ACTIVITY_QUEUE
from perdure.core.record import Record
from perdure.core.time import SECOND, Instant

LEASE_PERIOD = 10 * SECOND
RENEWAL_INTERVAL = 2 * SECOND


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

    def names(self, queue_type: int) -> dict[str, list[str]]:
        return self.serves if queue_type == ACTIVITY_QUEUE else self.workflows

    def wake_at(self) -> Instant:
        return self.check_at

    def is_hot(self) -> bool:
        return True
