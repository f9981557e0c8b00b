"""Flows as they are stored. Their documents and contracts are JSON, which `perdure.flows` reads."""

from perdure.core.record import Document
from perdure.core.time import Instant


class FlowHead(Document, frozen=True):
    """What a list shows of a flow. It outlives a deletion, so that no version's number recurs."""

    LABEL = "flow"

    revision: int = 0  # of the draft
    version: int = 0  # the latest that was published
    is_changed: bool = False  # the draft differs from that version
    is_deleted: bool = False
    description: str = ""
    updated_at: Instant = 0
    contract: bytes = b""  # of the latest version


class FlowDraft(Document, frozen=True):
    LABEL = "flow draft"

    document: str


class FlowVersion(Document, frozen=True):
    """Its name is its workflow type. It never changes, and stays for the runs that use it."""

    LABEL = "flow version"

    document: str
    contracts: bytes


class RegisteredActivity(Document, frozen=True):
    """What a native worker last said of an activity on one queue."""

    LABEL = "registered activity"

    contract: bytes
    is_superseded: bool = False  # the queue's newest worker did not have it
