"""Outside URLs, the hosts that an operator has allowed, and headers that are safe to send."""

import re
from collections.abc import Collection, Mapping
from urllib.parse import urlsplit

from perdure.core import limits
from perdure.core.errors import InvalidArgument
from perdure.core.nexus.state import OUTBOUND_QUEUE
from perdure.core.record import QueueKey

# A callback to this completes an operation in the same database.
INTERNAL = "temporal://system"
TOKEN_HEADER = "temporal-callback-token"

_HEADER_BYTES = 8192
_HEADER_NAME = re.compile(r"[a-z0-9!#$%&'*+.^_`|~-]+")
_HOST = re.compile(r"[a-z0-9._:-]+")
_CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_SET_BY_SENDER = {"connection", "content-length", "host", "request-timeout", "transfer-encoding"}


def host_and_port(url: str) -> tuple[str, int]:
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
    except ValueError as error:
        raise InvalidArgument(f"invalid url: {error}") from None
    if parts.scheme not in ("http", "https"):
        raise InvalidArgument(f"invalid url {url!r:.200}: it must begin with http:// or https://")
    # Parsers disagree about the host of such a URL, so the one checked might not be the one called.
    if not _HOST.fullmatch(host) or "@" in parts.netloc or re.search(r"[\\\x00-\x20\x7f]", url):
        raise InvalidArgument("invalid url: it needs a host in ASCII, and no user name or spaces")
    return limits.check_text("a url's host", host), port or (443 if parts.scheme == "https" else 80)


def queue_of(url: str) -> QueueKey:
    return "", host_and_port(url)[0], OUTBOUND_QUEUE


def read_allowed(entry: str) -> tuple[str, int | None]:
    """A host that an operator allows, with a port or for any."""
    try:
        host, port = host_and_port(f"http://{entry}")
        if "/" not in entry:
            return host, None if urlsplit(f"//{entry}").port is None else port
    except InvalidArgument:
        pass
    raise InvalidArgument(f"{entry!r} is no host; write it as hooks.example.com or 10.0.0.7:8080")


def check_allowed(url: str, allowed: Collection[tuple[str, int | None]]) -> None:
    host, port = host_and_port(url)
    if (host, port) not in allowed and (host, None) not in allowed:
        raise InvalidArgument(
            f"invalid url: this server may not call {host}:{port}. An operator can allow that "
            "with `perdure serve --outbound-host`"
        )


def checked_headers(given: Mapping[str, str]) -> dict[str, str]:
    """With their names in lower case."""
    size = sum(len(name) + len(value.encode()) for name, value in given.items())
    limits.check_size("the header", size, _HEADER_BYTES)
    headers = {name.lower(): value for name, value in given.items()}
    for name, value in headers.items():
        if name in _SET_BY_SENDER or not _HEADER_NAME.fullmatch(name) or _CONTROLS.search(value):
            raise InvalidArgument(f"the header {name!r:.100} cannot be sent")
    return headers
