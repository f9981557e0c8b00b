"""Methods for starts within an application's transaction."""

from perdure.core.time import Instant
from perdure.protocol.messages import Message

# The database and the running server, as one text. It tells a copy or a replica from the original.
WHEREABOUTS = (
    "current_database() || ' since '"
    " || (extract(epoch FROM pg_postmaster_start_time()) * 1e6)::bigint"
)


class FindInbox(Message):
    """The reply is an InboxAddress."""

    namespace: str


class InboxAddress(Message):
    schema: str
    whereabouts: str


class ListInbox(Message):
    """The reply is an InboxEntries: the latest 1,000 refused starts, or the one that is named."""

    namespace: str
    request_id: str = ""


class InboxEntry(Message):
    request_id: str
    id: str
    type: str
    reason: str | None  # None while it waits for its turn
    refused_at: Instant


class InboxEntries(Message):
    entries: list[InboxEntry]


class ResolveInbox(Message):
    """Try a refused start again, or discard it."""

    namespace: str
    request_id: str
    retry: bool
