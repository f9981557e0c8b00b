"""One certificate for both ports."""

import ssl
from dataclasses import dataclass
from pathlib import Path

import grpc

from perdure.core.errors import InvalidArgument
from perdure.runtime.credentials import read_pem


@dataclass(frozen=True)
class ServerTls:
    """Paths of PEM files. With `client_ca`, each client must show a certificate signed by it."""

    cert: Path
    key: Path
    client_ca: Path | None = None

    def context(self) -> ssl.SSLContext:
        """Also checks the files, since gRPC does not say what is wrong with them."""
        for path in (self.cert, self.key):
            read_pem(path)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(self.cert, self.key, password=self._refuse_passphrase)
        except ssl.SSLError as error:
            raise InvalidArgument(
                f"{self.cert} and {self.key} are not a certificate and its private key: {error}"
            ) from None
        if self.client_ca is not None:
            context.verify_mode = ssl.CERT_REQUIRED
            try:
                context.load_verify_locations(cadata=read_pem(self.client_ca).decode())
            except ssl.SSLError:
                raise InvalidArgument(f"{self.client_ca} holds no certificate") from None
        return context

    def credentials(self) -> grpc.ServerCredentials:
        return grpc.ssl_server_credentials(
            [(read_pem(self.key), read_pem(self.cert))],
            read_pem(self.client_ca) if self.client_ca else None,
            require_client_auth=self.client_ca is not None,
        )

    def _refuse_passphrase(self) -> str:
        raise InvalidArgument(f"{self.key} has a passphrase; remove it with `openssl pkey`")
