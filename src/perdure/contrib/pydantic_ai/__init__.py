"""Runs a Pydantic AI agent durably.

Pydantic AI splits a run into operations, and hands them to a durability capability (`capability`).
Here each becomes a step (`operations`), whose parameters travel as JSON (`transport`).
"""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Any, TypeVar, Unpack

from pydantic_ai import Agent, AgentRun
from pydantic_ai.agent import WrapperAgent

import perdure
from perdure.contrib.agents.steps import Options, Steps
from perdure.contrib.pydantic_ai.capability import Durability, replayable

__all__ = ["DurableAgent", "durable"]

Deps = TypeVar("Deps")
Output = TypeVar("Output")


class DurableAgent(WrapperAgent[Deps, Output], perdure.Bundle):
    """Outside a workflow it is the plain agent."""

    def __init__(self, agent: Agent[Deps, Output], options: Options) -> None:
        super().__init__(agent)
        self._steps = Steps(agent.name, options)
        self._durability = Durability[Deps](self._steps).for_agent(agent)

    def functions(self) -> Iterable[perdure.Function[..., Any]]:
        return self._steps.functions()

    @asynccontextmanager
    async def iter(self, *args: Any, **options: Any) -> AsyncIterator[AgentRun[Deps, Any]]:
        if not perdure.in_workflow():
            async with super().iter(*args, **options) as run:
                yield run
            return
        options["capabilities"] = [*(options.get("capabilities") or ()), self._durability]
        with replayable():
            async with super().iter(*args, **options) as run:
                yield run


def durable(agent: Agent[Deps, Output], **options: Unpack[Options]) -> DurableAgent[Deps, Output]:
    """Call it once the agent has all its tools, and give the result to a worker."""
    if not isinstance(agent, Agent):
        raise TypeError(f"durable() takes a pydantic_ai.Agent, not {agent!r:.100}")
    return DurableAgent(agent, options)
