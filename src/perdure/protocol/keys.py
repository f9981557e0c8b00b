"""Methods for API keys. Only a full key for all namespaces may call them."""

from perdure.core.time import Instant
from perdure.protocol.messages import Message


class CreateKey(Message):
    """The caller makes the secret and sends only its hash. The reply is a Key."""

    id: str
    digest: bytes
    name: str
    scope: str  # a namespace, or empty for all
    read_only: bool


class RevokeKey(Message):
    """The reply is a Key."""

    id: str


class ListKeys(Message):
    """The reply is a Keys. With `after`, it waits for another version than that."""

    after: int | None = None


class Key(Message):
    id: str
    digest: bytes
    name: str
    scope: str
    read_only: bool
    created_at: Instant
    revoked_at: Instant


class Keys(Message):
    version: int  # 0 if there has never been a key
    entries: list[Key] | None  # None if the wait ended with no change
