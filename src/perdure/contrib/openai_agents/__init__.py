"""Runs an agent of the OpenAI Agents SDK durably.

The agent, and each that it can reach, gets a twin whose model (`model`), tools and MCP servers
(`tools`) run as steps. While a workflow runs it, the SDK's runner is given twins in place of the
agents themselves, so that agents used as tools or in guardrails are durable too.
"""

import asyncio
import copy
import dataclasses
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from typing import Any, Generic, TypeVar, Unpack

from agents import (
    Agent,
    AgentsException,
    FunctionTool,
    Handoff,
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

__all__ = ["DurableAgent", "durable"]

Context = TypeVar("Context")

_running: "ContextVar[DurableAgent[Any] | None]" = ContextVar("perdure.agent", default=None)


class DurableAgent(perdure.Bundle, Generic[Context]):
    def __init__(
        self,
        agent: Agent[Context],
        others: Sequence[Agent[Any]],
        provider: ModelProvider,
        options: Options,
    ) -> None:
        self.agent, self._provider = agent, provider
        self._steps = steps.Steps(agent.name, options)
        self._twins: dict[int, Agent[Any]] = {}  # by the ids of agents and of twins
        self._agents: dict[str, Agent[Any]] = {}
        for one in (agent, *others):
            self._add(one)
        all = self._agents.values()
        names = [tool.name for one in all for tool in one.tools]
        self._steps.check_tools(names, any(one.mcp_servers for one in all))

    def functions(self) -> Iterable[perdure.Function[..., Any]]:
        return self._steps.activities.values()

    async def run(
        self, input: str | list[TResponseInputItem], **options: Unpack[RunOptions[Context]]
    ) -> RunResult:
        """As `Runner.run`, which is all that it does outside a workflow."""
        if not perdure.in_workflow():
            plain: Any = {"run_config": RunConfig(model_provider=self._provider), **options}
            return await Runner.run(self.agent, input, **plain)
        steps.begin_run(AgentsException)
        if not isinstance(runner := get_default_agent_runner(), _Runner):
            set_default_agent_runner(_Runner(runner))
        if prompt := model.last_prompt(input):
            transcript.write(Entry("user", self.agent.name, prompt))
        token = _running.set(self)
        try:
            with perdure.unchecked("agents"):
                return await Runner.run(self.agent, input, **options)
        finally:
            _running.reset(token)

    def _add(self, agent: Agent[Any]) -> None:
        if id(agent) in self._twins:
            return
        if self._agents.setdefault(agent.name, agent) is not agent:
            raise perdure.InvalidArgument(f"two agents are named {agent.name!r}; rename one")
        prefix = "" if agent is self.agent else f"{agent.name}."
        twin = copy.copy(agent)
        self._twins[id(agent)] = self._twins[id(twin)] = twin
        twin.model = model.DurableModel(self._steps, prefix, agent, self._provider)
        twin.tools = [tools.durable_tool(self._steps, prefix, agent, one) for one in agent.tools]
        twin.mcp_servers = [
            tools.DurableServer(self._steps, prefix, agent, one) for one in agent.mcp_servers
        ]
        twin.handoffs = [self._handoff(one) for one in agent.handoffs]
        for tool in agent.tools:
            if isinstance(tool, FunctionTool) and tool._agent_instance is not None:
                self._add(tool._agent_instance)

    def _handoff(self, target: Agent[Any] | Handoff[Any, Any]) -> Agent[Any] | Handoff[Any, Any]:
        if isinstance(target, Agent):
            self._add(target)
            return self._twin(target)
        if target._agent_ref and isinstance(known := target._agent_ref(), Agent):
            self._add(known)

        async def hand_over(context: Any, arguments: str) -> Agent[Any]:
            return self._twin(await target.on_invoke_handoff(context, arguments))

        return dataclasses.replace(target, on_invoke_handoff=hand_over)

    def _twin(self, agent: Agent[Any]) -> Agent[Any]:
        if (twin := self._twins.get(id(agent))) is None:
            raise perdure.InvalidArgument(
                f"the agent {agent.name!r} has no steps. Name it in durable(..., others=[...])."
            )
        return twin

    def _options(self, given: dict[str, Any]) -> dict[str, Any]:
        config = given.get("run_config") or RunConfig()
        config = RunConfig(**config) if isinstance(config, dict) else config
        is_plain = type(config.model_provider) is MultiProvider
        if config.model is not None or not is_plain:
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
        if (wrapped := _running.get()) is None:
            return await self._plain.run(starting_agent, input, **options)
        context = options.get("context")
        token = model.context.set(context.context if isinstance(context, ToolContext) else context)
        try:
            with tools.noting_mistakes():
                twin, options = wrapped._twin(starting_agent), wrapped._options(options)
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
