"""Where the calls that come one at a time, over gRPC or HTTP, are checked and passed on."""

import asyncio
from collections.abc import Callable
from typing import Any

from temporalio.api.workflowservice import v1 as api

from perdure.protocol import messages
from perdure.protocol.calls import NOBODY, Call, Transport
from perdure.runtime import health
from perdure.server import access
from perdure.server.authentication import Authenticator
from perdure.server.metrics import Metrics
from perdure.server.pacing import PacedLink


class UnaryHandler:
    def __init__(
        self, transport: Transport, authenticator: Authenticator, metrics: Metrics
    ) -> None:
        self.transport = transport
        self.authenticator = authenticator
        self.metrics = metrics
        self._link = PacedLink(transport, unclaimed=lambda call: self._hand_back(call.reply))

    async def call(
        self,
        request: Any,
        patience: float | None,
        authorization: Callable[[], str | None],
        size: int = 0,
        sdk: str = "",
    ) -> Any:
        """The caller's header is looked up only if keys are enforced. `size` is in bytes."""
        authenticator, allowed = self.authenticator, request
        keys_then = authenticator.changed
        if authenticator.is_enforced:
            allowed = (await authenticator.admit(authorization())).permit(request)
        answer = self._link.call(allowed, patience, size, sdk)
        try:
            reply = await answer
            if keys_then.is_set():  # a long poll can outlast its key
                (await authenticator.admit(authorization())).permit(request)
        except BaseException:
            if _has_result(answer):
                self._hand_back(answer.result())
            raise
        return reply if allowed is request else access.listing(reply)

    async def call_unchecked(self, request: Any) -> Any:
        return await self._link.call(request)

    async def check_health(self) -> None:
        await health.check_ready(self.transport, self._link.call)

    def _hand_back(self, task: Any) -> None:
        if isinstance(task, api.PollActivityTaskQueueResponse) and task.task_token:
            request = messages.HandBack(task.workflow_namespace, task.task_token)
            self.transport.send([Call(request, NOBODY, None, None)])


def patience_within(seconds_left: float) -> float:
    """A long poll ends, with an empty reply, a second before its caller would give up."""
    return max(seconds_left - 1, seconds_left / 2)


def _has_result(answer: asyncio.Future[Any]) -> bool:
    return answer.done() and not answer.cancelled() and answer.exception() is None
