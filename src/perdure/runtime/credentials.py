"""What a client shows a server, and how it knows the server."""

import os
import re
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import certifi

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

    def __init__(
        self, host: str, port: int, api_key: str | None = None, tls: Tls | None = None
    ) -> None:
        self.url = f"{'grpc' if tls is None else 'grpcs'}://{host}:{port}"
        self.host, self.port = host.strip("[]"), port
        self.headers = _headers(
            os.environ.get("PERDURE_API_KEY", "") if api_key is None else api_key
        )
        self.context = None if tls is None else _context(tls)  # now, so a wrong path fails at once
        name = tls and (tls.server_name or os.environ.get("PERDURE_TLS_SERVER_NAME"))
        self.server_name = name or self.host


def _headers(api_key: str) -> tuple[tuple[str, str], ...]:
    if not (key := api_key.strip()):
        return ()
    if not _HEADER_VALUE.fullmatch(key):
        raise InvalidArgument("the API key has a space or an odd character; give only pdk_...")
    return (("authorization", f"Bearer {key}"),)


def _context(tls: Tls) -> ssl.SSLContext:
    ca = tls.ca or os.environ.get("PERDURE_TLS_CA")
    key = tls.key or os.environ.get("PERDURE_TLS_CLIENT_KEY")
    cert = tls.cert or os.environ.get("PERDURE_TLS_CLIENT_CERT")
    if bool(cert) != bool(key):
        raise InvalidArgument("mutual TLS needs both the client's certificate and its key")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["h2"])
    trust(context, ca or certifi.where())
    if cert and key:
        identify(context, cert, key)
    return context


def trust(context: ssl.SSLContext, ca: File) -> None:
    try:
        context.load_verify_locations(cadata=read_pem(ca).decode())
    except ssl.SSLError:
        raise InvalidArgument(f"{ca} holds no certificate") from None


def identify(context: ssl.SSLContext, cert: File, key: File) -> None:
    def refuse_passphrase() -> str:
        raise InvalidArgument(f"{key} has a passphrase; remove it with `openssl pkey`")

    for path in (cert, key):
        read_pem(path)  # whose errors name the file
    try:
        context.load_cert_chain(
            os.path.expanduser(cert), os.path.expanduser(key), refuse_passphrase
        )
    except ssl.SSLError as error:
        raise InvalidArgument(
            f"{cert} and {key} are not a certificate and its private key: {error}"
        ) from None


def read_pem(path: File) -> bytes:
    """The file's blocks, without the comments or byte order mark around them."""
    try:
        blocks = _PEM_BLOCK.findall(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise InvalidArgument(f"cannot read {path}: {error.strerror}") from None
    if not blocks:
        raise InvalidArgument(f"{path} is not a PEM file: ASCII text with a -----BEGIN line")
    return b"\n".join(blocks) + b"\n"
