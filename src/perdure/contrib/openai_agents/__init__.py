"""Runs an agent of the OpenAI Agents SDK durably.

The agent, and each that it can reach, gets a twin (`twins`) whose model (`model`), tools and MCP
servers (`tools`) run as steps.
In a workflow the SDK's runner is given twins in place of the agents themselves,
so that agents used as tools or in guardrails are durable too.
"""

import asyncio
import dataclasses
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from typing import Any, Generic, TypeVar, Unpack

from agents import (
    Agent,
    AgentsException,
    ModelProvider,
    MultiProvider,
    RunConfig,
    Runner,
    RunResult,
    RunResultStreaming,
    TResponseInputItem,
)
from agents.run import AgentRunner, RunOptions, get_default_agent_runner, set_default_agent_runner
from agents.tool_context import ToolContext

import perdure
from perdure.contrib.agents import Entry, approving, steps, transcript
from perdure.contrib.agents.steps import Options
from perdure.contrib.openai_agents import model, tools
from perdure.contrib.openai_agents.twins import Twins

__all__ = ["DurableAgent", "durable"]

Context = TypeVar("Context")

_running: ContextVar[Twins | None] = ContextVar("perdure.agent", default=None)


class DurableAgent(perdure.Bundle, Generic[Context]):
    def __init__(
        self,
        agent: Agent[Context],
        others: Sequence[Agent[Any]],
        provider: ModelProvider,
        options: Options,
    ) -> None:
        self.agent, self._others, self._provider = agent, others, provider
        self._steps = steps.Steps(agent.name, options)
        agents = self._twins().agents.values()
        names = [tool.name for one in agents for tool in one.tools]
        self._steps.check_tools(names, any(one.mcp_servers for one in agents))

    def _twins(self) -> Twins:
        """Made for each use, since programs add handoffs and tools to agents that exist."""
        return Twins(self._steps, self._provider, self.agent, self._others)

    def functions(self) -> Iterable[perdure.Function[..., Any]]:
        self._twins()  # which defines the steps
        return self._steps.functions()

    async def run(
        self,
        input: str | list[TResponseInputItem],
        *,
        starting_agent: Agent[Context] | None = None,
        **options: Unpack[RunOptions[Context]],
    ) -> RunResult:
        """As `Runner.run`, which is all that it does outside a workflow."""
        agent = starting_agent or self.agent
        if not perdure.in_workflow():
            plain: Any = {"run_config": RunConfig(model_provider=self._provider), **options}
            return await Runner.run(agent, input, **plain)
        steps.begin_run(AgentsException)
        if not isinstance(runner := get_default_agent_runner(), _Runner):
            set_default_agent_runner(_Runner(runner))
        if prompt := model.last_prompt(input):
            transcript.write(Entry("user", agent.name, prompt))
        token = _running.set(twins := self._twins())
        try:
            with perdure.unchecked("agents"):
                is_twin = isinstance(agent.model, model.DurableModel)  # of an earlier run
                return await Runner.run(
                    twins.agents[agent.name] if is_twin else agent, input, **options
                )
        finally:
            _running.reset(token)


def _checked(given: dict[str, Any]) -> dict[str, Any]:
    config = given.get("run_config") or RunConfig()
    config = RunConfig(**config) if isinstance(config, dict) else config
    if config.model is not None or type(config.model_provider) is not MultiProvider:
        raise perdure.InvalidArgument(
            "a workflow cannot choose a model in run_config: set it on the agent, or give "
            "durable() a provider="
        )
    if given.get("session") is not None:
        raise perdure.InvalidArgument(
            "a replay would add to the session again: pass result.to_input_list() instead"
        )
    # A replay would send each trace again.
    return {**given, "run_config": dataclasses.replace(config, tracing_disabled=True)}


class _Runner(AgentRunner):
    """Passes on every run but those within `DurableAgent.run`."""

    def __init__(self, plain: AgentRunner) -> None:
        self._plain = plain

    async def run(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResult:
        if (twins := _running.get()) is None:
            return await self._plain.run(starting_agent, input, **options)
        context = options.get("context")
        token = model.context.set(context.context if isinstance(context, ToolContext) else context)
        try:
            with tools.noting_mistakes():
                twin, options = twins.of(starting_agent), _checked(options)
                result = await self._plain.run(twin, input, **options)
                while result.interruptions:
                    options.pop("context", None)  # the state has it
                    result = await self._plain.run(twin, await _decided(result), **options)
        finally:
            model.context.reset(token)
        return result

    def run_sync(self, *args: Any, **options: Any) -> RunResult:
        return self._plain.run_sync(*args, **options)

    def run_streamed(self, *args: Any, **options: Any) -> RunResultStreaming:
        if _running.get() is not None:
            with tools.noting_mistakes():
                raise perdure.InvalidArgument(
                    "a workflow cannot use run_streamed or on_stream; read the stream of tokens"
                )
        return self._plain.run_streamed(*args, **options)


async def _decided(result: RunResult) -> Any:
    state, calls = result.to_state(), result.interruptions
    decisions = await asyncio.gather(
        *(approving.ask(call.agent.name, call.name or "", call.arguments or "") for call in calls)
    )
    for call, made in zip(calls, decisions, strict=True):
        if made.approved:
            state.approve(call)
        else:
            state.reject(call, rejection_message=made.reason or None)
    return state


def durable(
    agent: Agent[Context],
    *,
    others: Sequence[Agent[Any]] = (),
    provider: ModelProvider | None = None,
    **options: Unpack[Options],
) -> DurableAgent[Context]:
    """Call it once the agent has all its tools, and give the result to a worker.

    `others` are agents that only its code names, as in a guardrail. `provider` finds named models.
    """
    if not isinstance(agent, Agent):
        raise TypeError(f"durable() takes an agents.Agent, not {agent!r:.100}")
    return DurableAgent(agent, others, provider or MultiProvider(), options)
