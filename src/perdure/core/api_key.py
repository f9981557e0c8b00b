"""API keys. They belong to the database, not to a namespace, and are stored only as hashes."""

import hashlib
import re

from perdure.core.record import Document
from perdure.core.time import Instant

NOISE_BYTES = 6 + 32  # an id, then the secret part
ID = re.compile(r"[0-9a-f]{12}")
_SECRET = re.compile(rf"pdk_({ID.pattern})_[0-9a-f]{{64}}")


class ApiKey(Document, frozen=True):
    """A revoked key is kept, so that revoking the last one does not open the server to all."""

    LABEL = "api key"

    digest: bytes
    name: str
    namespace: str  # empty for all of them
    read_only: bool
    created_at: Instant
    revoked_at: Instant = 0


class KeyChanges(Document, frozen=True):
    """The one small record that servers watch, to learn that any key has changed."""

    LABEL = "api key changes"

    count: int = 0


def id_of(secret: str) -> str | None:
    match = _SECRET.fullmatch(secret)
    return match[1] if match else None


def digest_of(secret: str) -> bytes:
    """A fast hash is enough for 256 random bits, which nobody can guess."""
    return hashlib.sha256(secret.encode()).digest()


def secret_from(noise: bytes) -> str:
    return f"pdk_{noise[:6].hex()}_{noise[6:].hex()}"
