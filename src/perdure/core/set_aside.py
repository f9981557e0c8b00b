"""A note for operators about a record that the engine cannot process."""

from typing import ClassVar

from perdure.core.record import Document
from perdure.core.time import DAY, Instant

_KEPT_FOR = 7 * DAY  # an engine that meets the record again renews the note


class SetAside(Document, frozen=True):
    """It is named by the record's key."""

    LABEL: ClassVar = "set aside"
    id: str  # of the activity or workflow, if the record is one or belongs to one
    reason: str
    noted_at: Instant

    def wake_at(self) -> Instant:
        return self.noted_at + _KEPT_FOR
