"""Whether a transport can do its work, for probes. Anyone may ask, so no cause is named."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from temporalio.api.workflowservice.v1 import GetClusterInfoRequest

from perdure.core.errors import DiskFull, EngineStopped, Error, Refusal, Unavailable
from perdure.protocol.calls import Transport
from perdure.runtime.embedded import Embedded

_PATIENCE_SECONDS = 3


def trouble(transport: Transport) -> Refusal | None:
    """That of the engine in this process, if there is one."""
    return transport.trouble() if isinstance(transport, Embedded) else None


def check_alive(transport: Transport) -> None:
    """Raises if only a restart can help."""
    if isinstance(trouble(transport), EngineStopped):
        raise Unavailable("the engine has stopped; the log says why")


async def check_ready(transport: Transport, send: Callable[[Any], Awaitable[Any]]) -> None:
    check_alive(transport)
    try:
        await asyncio.wait_for(send(GetClusterInfoRequest()), _PATIENCE_SECONDS)
    except (Error, TimeoutError):
        raise Unavailable("the server or database does not answer; the log says why") from None
    if found := trouble(transport):
        cause = "the disk is full" if isinstance(found, DiskFull) else "the engine is held up"
        raise Unavailable(f"{cause}; the log says more")
