"""The doors that other processes come through.

`unary` serves Temporal's gRPC, `stream` the native SDK, and `http` the console and JSON API. Each
learns who calls from `authentication`, checks that with `access`, and passes the request on.
"""

from perdure.server.addresses import CannotListen
from perdure.server.server import Server
from perdure.server.tls import ServerTls

__all__ = ["CannotListen", "Server", "ServerTls"]
