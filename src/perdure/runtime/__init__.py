"""Opens a URL as a transport: an engine in this process, or a stream to a server.

`embedded` plans each call and hands it to the engine's thread. `remote` sends calls in batches on
one gRPC `stream`. Both are a `Transport`, so nothing above can tell them apart.
"""

import os
import re

from perdure.core.errors import InvalidArgument
from perdure.protocol.calls import Transport
from perdure.runtime.credentials import Endpoint, Tls
from perdure.runtime.embedded import Embedded
from perdure.store import POSTGRES_SCHEMES

DEFAULT_URL = "perdure.db"
_SERVER_URL = re.compile(r"grpc(s?)://(\[[0-9a-fA-F:]+\]|[\w.-]+)(?::(\d{1,5}))?/?")
# These would otherwise be taken for the names of files.
_NEARLY_A_SERVER = re.compile(r"\s*grpcs?(:|//)", re.IGNORECASE)
_NEARLY_POSTGRES = re.compile(r"postgres(ql)?(:(?!//)|//|\+\w+:)|(host|dbname)=")

__all__ = ["Embedded", "Tls", "default_url", "transport_for"]


def default_url() -> str:
    return os.environ.get("PERDURE_URL") or DEFAULT_URL


def transport_for(
    url: str | os.PathLike[str], *, api_key: str | None = None, tls: Tls | None = None
) -> Transport:
    """Nothing is opened until the transport is used. Only a server asks for `api_key`."""
    text = os.fspath(url)
    if tls is not None and not text.startswith("grpcs://"):
        raise InvalidArgument("tls= applies only to a URL that begins with grpcs://")
    if server := _SERVER_URL.fullmatch(text):
        from perdure.runtime.remote import Remote  # its HTTP/2 client is slow to import

        is_secure, host, port = server.groups()
        tls = (tls or Tls()) if is_secure else None
        return Remote(Endpoint(host, int(port or 7233), api_key, tls))
    if isinstance(url, str) and re.fullmatch(r"[\w.-]+:\d+", text):
        raise InvalidArgument(f"{text} looks like a server's address; write grpc://{text}")
    if isinstance(url, str) and _NEARLY_A_SERVER.match(text):
        raise InvalidArgument("a server's URL is grpc://host:port, or grpcs://host:port for TLS")
    if isinstance(url, str) and _NEARLY_POSTGRES.match(text):
        raise InvalidArgument("PostgreSQL's URL is postgresql://user@host/database")
    if text.startswith("sqlite:"):
        raise InvalidArgument("for SQLite, give the file's path alone, such as perdure.db")
    if not text or ("://" in text and not text.startswith(POSTGRES_SCHEMES)):
        # Only the scheme is repeated, since the rest may hold a password.
        given = f"this {text.partition('://')[0]}:// URL" if text else "an empty URL"
        raise InvalidArgument(f"cannot open {given}; give a file, postgresql://... or grpc://...")
    return Embedded(text)
