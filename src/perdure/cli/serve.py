"""`perdure serve`."""

import logging
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from perdure import runtime
from perdure.cli.support import cores as copies
from perdure.cli.support import logs, process
from perdure.cli.support.options import Cores, Database, LogFormat, LogLevel
from perdure.core.errors import InvalidArgument
from perdure.core.nexus.addresses import read_allowed
from perdure.core.settings import Settings
from perdure.server import Server, ServerTls, addresses

log = logging.getLogger("perdure.server")


def serve(
    *,
    db: Database = "perdure.db",
    host: Annotated[str, Parameter(env_var="PERDURE_HOST")] = "127.0.0.1",
    # Kubernetes sets PERDURE_PORT, to a URL, wherever a service is named perdure.
    port: Annotated[int, Parameter(env_var="PERDURE_GRPC_PORT")] = 7233,
    http_port: Annotated[
        int | Literal["off"], Parameter(env_var="PERDURE_HTTP_PORT", show_choices=False)
    ] = 8233,
    cores: Cores = 1,
    allowed_host: Annotated[tuple[str, ...], Parameter(env_var="PERDURE_ALLOWED_HOST")] = (),
    path_prefix: Annotated[str, Parameter(env_var="PERDURE_PATH_PREFIX")] = "",
    outbound_host: Annotated[tuple[str, ...], Parameter(env_var="PERDURE_OUTBOUND_HOST")] = (),
    public_url: Annotated[str, Parameter(env_var="PERDURE_PUBLIC_URL")] = "",
    tls_cert: Annotated[Path | None, Parameter(env_var="PERDURE_TLS_CERT")] = None,
    tls_key: Annotated[Path | None, Parameter(env_var="PERDURE_TLS_KEY")] = None,
    tls_client_ca: Annotated[Path | None, Parameter(env_var="PERDURE_TLS_CLIENT_CA")] = None,
    suggest_continue_at: Annotated[int, Parameter(env_var="PERDURE_SUGGEST_CONTINUE_AT")] = 4096,
    ignore_keys: Annotated[bool, Parameter(env_var="PERDURE_IGNORE_KEYS")] = False,
    log_format: LogFormat = "text",
    log_level: LogLevel = "info",
) -> None:
    """Serve a database to Perdure's SDK, Temporal's SDKs and CLI, and the console.

    Parameters
    ----------
    db
        The database. A SQLite file is created if need be.
    host
        The address to listen on. Beyond loopback it needs API keys or mutual TLS.
    port
        The gRPC port. 0 picks a free one.
    http_port
        The port of the console, the HTTP API and metrics. 0 picks a free one, and `off` none.
    allowed_host
        A name that browsers reach this server by, such as a proxy's. Can be repeated.
    path_prefix
        The path that a proxy serves the HTTP port under, such as /perdure.
    outbound_host
        A HOST or HOST:PORT that callbacks and Nexus endpoints may call. Can be repeated.
    public_url
        The HTTP port's URL, as Nexus handlers on other machines reach it.
    tls_cert
        The server's certificate chain, as PEM. Both ports then speak TLS.
    tls_key
        The certificate's private key.
    tls_client_ca
        Let in only clients with a certificate that this authority signed.
    suggest_continue_at
        From this many events on, a workflow is told that it should continue as new.
    ignore_keys
        Let calls in without an API key, though the database has keys. On loopback or mutual TLS.
    """
    logs.configure(log_format, log_level)
    copies.check(cores, db)
    core = copies.number()
    if core is None and cores > 1:
        if not port:
            raise InvalidArgument("--cores needs a --port for its processes to share, not 0")
        addresses.listen(addresses.resolve(host), port, "--port").close()  # so no stranger has it
        copies.supervise(cores)
    serve_until_stopped(
        db,
        Settings(suggest_continue_at, tuple(map(read_allowed, outbound_host))),
        public_url=public_url,
        host=host,
        port=port,
        http_port=None if http_port == "off" else copies.own_port(http_port, core),
        shares_port=core is not None,
        allowed_hosts=allowed_host,
        path_prefix=path_prefix,
        ignore_keys=ignore_keys,
        tls=tls_from(tls_cert, tls_key, tls_client_ca),
    )


def tls_from(cert: Path | None, key: Path | None, client_ca: Path | None) -> ServerTls | None:
    if cert and key:
        return ServerTls(cert, key, client_ca)
    if cert or key or client_ca:
        raise InvalidArgument("TLS needs both --tls-cert and --tls-key")
    return None


def serve_until_stopped(url: str, settings: Settings, **options: Any) -> None:
    """The options are those of Server."""
    transport = runtime.transport_for(url)
    if not isinstance(transport, runtime.Embedded):
        raise InvalidArgument(f"a server needs a database, and {url} is a server; pass --db FILE")
    transport.settings = settings

    async def main() -> None:
        stop = process.stop_signal()
        server = Server(transport, **options)
        if not await process.wait_until_up(transport, stop):
            return
        async with server:
            urls = {"grpc_url": server.url, "http_url": server.http_url}
            where = " and ".join(filter(None, urls.values()))
            keys = "API keys are required" if server.enforces_keys else "no API key is needed"
            log.info("serving %s on %s; %s", transport.shown, where, keys, extra=urls)
            await process.wait_until_stopped(transport, stop)
            log.info("stopping; the calls that have come in are answered first")

    process.allow_many_files()
    process.run(main())
