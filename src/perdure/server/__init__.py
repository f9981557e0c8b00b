"""The doors that other processes come through."""

from perdure.server.server import CannotListen, Server

__all__ = ["CannotListen", "Server"]
