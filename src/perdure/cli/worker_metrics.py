"""`perdure worker --metrics-port`."""

import logging

import prometheus_client

from perdure.core.errors import InvalidArgument

log = logging.getLogger("perdure.worker")


def serve_metrics(host: str, port: int) -> None:
    """On a thread of its own, so that it answers while an activity blocks the event loop."""
    try:
        server, _ = prometheus_client.start_http_server(port, host)
    except (OSError, OverflowError) as error:
        raise InvalidArgument(
            f"cannot serve metrics on {host}:{port}: {error}. Choose another --metrics-port."
        ) from None
    log.info("metrics on http://%s:%d/metrics", host, server.server_port)
