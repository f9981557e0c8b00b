"""Keeps other sites' pages, in a browser on the same machine or network, out of the API."""

import ipaddress
import re
from collections.abc import Iterable

from starlette.datastructures import Headers

from perdure.core.errors import InvalidArgument, PermissionDenied
from perdure.server.addresses import is_loopback

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "font-src 'self'; connect-src 'self'; manifest-src 'self'; base-uri 'self'; "
    "form-action 'none'; frame-ancestors 'none'"
)
RESPONSE_HEADERS = {
    "content-security-policy": _POLICY,
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}
_JSON = re.compile(r"application/json(\+[\w+-]+)?\s*(;.*)?", re.IGNORECASE)


class Guards:
    def __init__(self, on_loopback: bool, allowed_hosts: Iterable[str]) -> None:
        self._allowed = {host.lower() for host in allowed_hosts}
        self._allowed_names = {_without_port(host) for host in self._allowed}
        self._checks_host = on_loopback or bool(self._allowed)

    def check_host(self, headers: Headers, allows_addresses: bool) -> None:
        """A site can point its own name at 127.0.0.1, and then its pages are of the same origin."""
        name = _without_port(headers.get("host", "").lower())
        if allows_addresses and _is_address(name):
            return
        if self._checks_host and not is_loopback(name) and name not in self._allowed_names:
            raise PermissionDenied(
                f"this server does not answer to the name {name[:100]!r}; "
                "if that is a proxy of yours, start the server with --allowed-host NAME"
            )

    def check_origin(self, headers: Headers) -> None:
        host = headers.get("host", "").lower()
        is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if (origin := headers.get("origin")) is not None:
            site = origin.lower().partition("://")[2]
            is_foreign |= not site or (site != host and site not in self._allowed)
        if is_foreign:
            raise PermissionDenied("pages from another origin cannot use this server")


def check_content_type(headers: Headers, body: bytes) -> None:
    """A browser sends JSON to another origin only after asking, and the answer is always no."""
    given = headers.get("content-type")
    if (body or given is not None) and not _JSON.fullmatch(given or ""):
        raise InvalidArgument("send JSON, with Content-Type: application/json (curl --json)")


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def _without_port(host: str) -> str:
    return re.sub(r":\d*$", "", host).removeprefix("[").removesuffix("]")
