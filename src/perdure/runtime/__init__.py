"""Opens a URL as a transport: an engine in this process, or a stream to a server."""

import os
import re

from perdure.core.errors import InvalidArgument
from perdure.protocol.calls import Transport
from perdure.runtime.embedded import Embedded
from perdure.runtime.remote import Remote
from perdure.store import POSTGRES_SCHEMES

DEFAULT_URL = "perdure.db"

__all__ = ["Embedded", "Remote", "default_url", "transport_for"]


def default_url() -> str:
    return os.environ.get("PERDURE_URL") or DEFAULT_URL


def transport_for(url: str | os.PathLike[str]) -> Transport:
    """Nothing is opened until the transport is used."""
    text = os.fspath(url)
    if server := re.fullmatch(r"grpc://(\[[0-9a-fA-F:]+\]|[\w.-]+)(?::(\d{1,5}))?/?", text):
        return Remote(f"{server[1]}:{server[2] or 7233}")
    if isinstance(url, str) and re.fullmatch(r"[\w.-]+:\d+", text):
        raise InvalidArgument(f"{text} looks like a server's address; write grpc://{text}")
    if not text or ("://" in text and not text.startswith(POSTGRES_SCHEMES)):
        # Only the scheme is repeated, since the rest may hold a password.
        given = f"this {text.partition('://')[0]}:// URL" if text else "an empty URL"
        raise InvalidArgument(f"cannot open {given}; give a file, postgresql://... or grpc://...")
    return Embedded(text)
