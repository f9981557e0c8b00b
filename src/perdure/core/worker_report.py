"""What a worker on Temporal's SDKs last said of itself."""

from typing import ClassVar

from perdure.core.record import Document
from perdure.core.time import MINUTE, Instant

MEMORY = 5 * MINUTE  # they report once a minute


class WorkerReport(Document, frozen=True):
    LABEL: ClassVar = "worker"
    heartbeat: bytes  # a WorkerHeartbeat
    seen_at: Instant

    def wake_at(self) -> Instant:
        return self.seen_at + MEMORY
