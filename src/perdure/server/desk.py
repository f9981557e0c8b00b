"""Where the calls that come one at a time, over gRPC or HTTP, are passed to the engine."""

from typing import Any

from temporalio.api.workflowservice import v1 as api

from perdure.protocol import messages
from perdure.protocol.calls import NOBODY, Call, Transport
from perdure.protocol.link import Link


class Desk:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._link = Link(transport, unclaimed=lambda call: self._hand_back(call.reply))

    async def call(self, request: Any, patience: float | None) -> Any:
        return await self._link.call(request, patience)

    async def check_health(self) -> None:
        """Raises unless the engine can reach its database."""
        await self._link.call(api.GetClusterInfoRequest())

    def _hand_back(self, task: Any) -> None:
        if isinstance(task, api.PollActivityTaskQueueResponse) and task.task_token:
            request = messages.HandBack(task.workflow_namespace, task.task_token)
            self._transport.send([Call(request, NOBODY, None, None)])


def patience_within(seconds_left: float) -> float:
    """A long poll ends, with an empty reply, a second before its caller would give up."""
    return max(seconds_left - 1, seconds_left / 2)
