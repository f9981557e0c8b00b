"""The doors that other processes come through."""

from perdure.server.addresses import CannotListen
from perdure.server.server import Server
from perdure.server.tls import ServerTls

__all__ = ["CannotListen", "Server", "ServerTls"]
