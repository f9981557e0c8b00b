"""Reaches a server through the HTTP proxy that the environment names, as gRPC's clients do."""

import base64
import http.client
import ipaddress
import os
import socket
import urllib.request
from contextlib import suppress
from urllib.parse import unquote, urlsplit


def tunnel(host: str, port: int, timeout: float) -> socket.socket | None:
    """None if the connection should be direct."""
    url = _first_set("grpc_proxy", "https_proxy", "http_proxy")
    if not url or is_direct(host):
        return None
    proxy, headers = urlsplit(url if "://" in url else f"http://{url}"), {}
    if proxy.username:
        secret = unquote(f"{proxy.username}:{proxy.password or ''}").encode()
        headers["Proxy-Authorization"] = f"Basic {base64.b64encode(secret).decode()}"
    connection = http.client.HTTPConnection(proxy.hostname or "", proxy.port, timeout)
    connection.set_tunnel(host, port, headers)
    try:
        connection.connect()
    except OSError as error:
        raise OSError(f"through the proxy {proxy.hostname}: {error}") from None
    return connection.sock


def is_direct(host: str) -> bool:
    """A proxy's own loopback is another machine's, so loopback never goes through one."""
    exceptions = f"localhost,127.0.0.0/8,::1,{_first_set('no_grpc_proxy', 'no_proxy')}".split(",")
    for exception in exceptions:
        with suppress(ValueError):  # one of the two is a name
            if ipaddress.ip_address(host) in ipaddress.ip_network(exception.strip(), strict=False):
                return True
    bypass = urllib.request.proxy_bypass_environment  # type: ignore[attr-defined]
    return "*" in exceptions or bool(bypass(host, {"no": ",".join(exceptions)}))


def _first_set(*names: str) -> str:
    return next(filter(None, map(os.environ.get, names)), "")
