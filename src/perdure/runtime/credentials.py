"""What a client shows a server, and how it knows the server."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import grpc

from perdure.core.errors import InvalidArgument

File: TypeAlias = str | os.PathLike[str]
_PEM_BLOCK = re.compile(rb"-----BEGIN [A-Z0-9 ]+-----[ -~\s]+?-----END [A-Z0-9 ]+-----")
_HEADER_VALUE = re.compile(r"[!-~]{1,4000}")


@dataclass(frozen=True, kw_only=True)
class Tls:
    """Paths of PEM files, for a `grpcs://` URL. What is not given comes from the environment.

    `ca` signed the server's certificate, and is by default any public authority. `cert` and `key`
    are the client's own. `server_name` is the name on the server's, if that is not its host.
    """

    ca: File | None = None
    cert: File | None = None
    key: File | None = None
    server_name: str | None = None


class Endpoint:
    """A server's address, with what it takes to be let in. Without `tls`, nothing is encrypted."""

    def __init__(self, address: str, api_key: str | None = None, tls: Tls | None = None) -> None:
        self.url = f"{'grpc' if tls is None else 'grpcs'}://{address}"
        self.headers = _headers(
            os.environ.get("PERDURE_API_KEY", "") if api_key is None else api_key
        )
        self._address = address
        # Read now, so that a wrong path fails at once. gRPC's own objects would not survive a fork.
        self._pems = None if tls is None else _read_files(tls)
        name = tls and (tls.server_name or os.environ.get("PERDURE_TLS_SERVER_NAME"))
        self._options = [("grpc.ssl_target_name_override", name)] if name else []

    def channel(self, options: Sequence[tuple[str, Any]]) -> grpc.Channel:
        if self._pems is None:
            return grpc.insecure_channel(self._address, options)
        credentials = grpc.ssl_channel_credentials(*self._pems)
        return grpc.secure_channel(self._address, credentials, [*options, *self._options])


def _headers(api_key: str) -> tuple[tuple[str, str], ...]:
    if not (key := api_key.strip()):
        return ()
    if not _HEADER_VALUE.fullmatch(key):
        raise InvalidArgument("the API key has a space or an odd character; give only pdk_...")
    return (("authorization", f"Bearer {key}"),)


def _read_files(tls: Tls) -> list[bytes | None]:
    ca = tls.ca or os.environ.get("PERDURE_TLS_CA")
    key = tls.key or os.environ.get("PERDURE_TLS_CLIENT_KEY")
    cert = tls.cert or os.environ.get("PERDURE_TLS_CLIENT_CERT")
    if bool(cert) != bool(key):
        raise InvalidArgument("mutual TLS needs both the client's certificate and its key")
    return [read_pem(path) if path else None for path in (ca, key, cert)]


def read_pem(path: File) -> bytes:
    """The file's blocks, without the comments or byte order mark around them."""
    try:
        blocks = _PEM_BLOCK.findall(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise InvalidArgument(f"cannot read {path}: {error.strerror}") from None
    if not blocks:
        raise InvalidArgument(f"{path} is not a PEM file: ASCII text with a -----BEGIN line")
    return b"\n".join(blocks) + b"\n"
