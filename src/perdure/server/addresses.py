"""Where a server listens."""

import ipaddress
import resource
import socket

from perdure.core.errors import Error

_MOST_CONNECTIONS = 20_000


class CannotListen(Error):
    pass


def join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def resolve(host: str) -> str:
    """To one address, so that both ports, and the check for loopback, mean the same by a name."""
    try:
        found = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise CannotListen(f"cannot listen on {host!r}: {error}. Check --host.") from None
    return str(min(found, key=lambda entry: entry[0])[4][0])  # IPv4 first


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def most_connections() -> int:
    """For each port. A third of the process's files stay for the database and the console."""
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return _MOST_CONNECTIONS if files < 0 else min(_MOST_CONNECTIONS, files // 3)


def listen(host: str, port: int, option: str) -> socket.socket:
    try:
        if not 0 <= port <= 65535:
            raise OSError("a port is a number up to 65535")
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listening = socket.create_server(
            (host, port), family=family, backlog=socket.SOMAXCONN, dualstack_ipv6=host == "::"
        )
        # Or a reply's body would wait for its headers to be acknowledged.
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listening
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise CannotListen(
            f"cannot listen on {join(host, port)}: {cause}. Choose another host, or {option}."
        ) from None
