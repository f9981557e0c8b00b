"""One certificate for both ports."""

import ssl
from dataclasses import dataclass
from pathlib import Path

import grpc

from perdure.runtime.credentials import identify, read_pem, trust


@dataclass(frozen=True)
class ServerTls:
    """Paths of PEM files. With `client_ca`, each client must show a certificate signed by it."""

    cert: Path
    key: Path
    client_ca: Path | None = None

    def context(self) -> ssl.SSLContext:
        """Also checks the files, since gRPC does not say what is wrong with them."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        identify(context, self.cert, self.key)
        if self.client_ca is not None:
            context.verify_mode = ssl.CERT_REQUIRED
            trust(context, self.client_ca)
        return context

    def credentials(self) -> grpc.ServerCredentials:
        return grpc.ssl_server_credentials(
            [(read_pem(self.key), read_pem(self.cert))],
            read_pem(self.client_ca) if self.client_ca else None,
            require_client_auth=self.client_ca is not None,
        )
