"""Answers Pydantic AI's questions about the engine that it runs on."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, TypeVar

from pydantic_ai import (
    AgentRunError,
    AgentStreamEvent,
    DeferredToolRequests,
    DeferredToolResults,
    FallbackExceptionGroup,
    PartDeltaEvent,
    PartStartEvent,
    RunContext,
    TextPart,
    TextPartDelta,
    ToolDenied,
)

# Its own engines use these two, and it has no public name for them.
from pydantic_ai._utils import disable_threads, override_now_utc
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.durable_exec import BaseDurabilityCapability, conversation_id_from_run_id

import perdure
from perdure.contrib.agents import approving, steps, transcript
from perdure.contrib.pydantic_ai.operations import Backend
from perdure.contrib.pydantic_ai.transport import ENGINE

Deps = TypeVar("Deps")


@contextmanager
def replayable() -> Iterator[None]:
    """The framework reads the clock for its timings. The application's callbacks stay checked."""
    steps.begin_run(AgentRunError, FallbackExceptionGroup)
    with (
        perdure.unchecked("pydantic_ai", "pydantic_graph"),
        disable_threads(),
        override_now_utc(perdure.now),
    ):
        yield


class Durability(BaseDurabilityCapability[Deps]):
    engine_spec = ENGINE

    def __init__(self, agent_steps: steps.Steps) -> None:
        handler = _write_tokens if agent_steps.streams else None
        super().__init__(name=agent_steps.name, event_stream_handler=handler)
        self._steps = agent_steps
        self._backend = Backend(agent_steps)

    def for_agent(self, agent: AbstractAgent[Deps, Any]) -> AbstractCapability[Deps]:
        """Each run asks again, and the steps are defined once."""
        if self.agent is not None:
            return self
        self._backend.agent = agent
        bound = super().for_agent(agent)
        self._backend.check_tools()
        return bound

    @property
    def in_durable_context(self) -> bool:
        return perdure.in_workflow()

    def get_durable_operation_backend(self) -> Backend:
        return self._backend

    def get_default_run_id(self) -> str:
        return str(perdure.uuid())

    def get_default_conversation_id(self, run_id: str) -> str:
        return conversation_id_from_run_id(run_id)

    async def get_run_start_time(self, run_id: str) -> datetime:
        return perdure.now()

    async def durable_sleep(self, seconds: float) -> None:
        await perdure.sleep(max(seconds, 0))

    async def _patched(self, patch_id: str) -> bool:
        """Lets a run go on after an upgrade of the framework that adds or removes a step."""
        return perdure.patched(patch_id)

    async def wrap_run_event_stream(
        self, ctx: RunContext[Deps], *, stream: AsyncIterable[AgentStreamEvent]
    ) -> AsyncIterator[AgentStreamEvent]:
        """The base would spend a step on each event, and only the model's own are wanted."""
        async for event in stream:
            yield event

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Deps], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        calls = requests.approvals
        decisions = await asyncio.gather(
            *(approving.ask(self.name, call.tool_name, call.args_as_json_str()) for call in calls)
        )
        verdicts = {
            call.tool_call_id: made.approved or (bool(made.reason) and ToolDenied(made.reason))
            for call, made in zip(calls, decisions, strict=True)
        }
        return requests.build_results(approvals=verdicts) if calls else None


async def _write_tokens(_: RunContext[Any], events: AsyncIterable[AgentStreamEvent]) -> None:
    async for event in events:
        match event:
            case PartStartEvent(part=TextPart(content=text)):
                transcript.write_token(text)
            case PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                transcript.write_token(text)
