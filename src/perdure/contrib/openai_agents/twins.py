"""Copies of agents, whose models and tools run as steps."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any

from agents import Agent, FunctionTool, Handoff, Model, ModelProvider
from agents.models import get_default_model_settings

import perdure
from perdure.contrib.agents.steps import Steps
from perdure.contrib.openai_agents import model, tools


class Twins:
    """Of an agent, of all that it hands off to or uses as tools, and of some others."""

    def __init__(
        self, steps: Steps, provider: ModelProvider, root: Agent[Any], others: Sequence[Agent[Any]]
    ) -> None:
        self._steps, self._provider, self._root = steps, provider, root
        self._twins: dict[int, Agent[Any]] = {}  # by the ids of agents and of twins
        self.agents: dict[str, Agent[Any]] = {}
        for agent in (root, *others):
            self._add(agent)

    def of(self, agent: Agent[Any]) -> Agent[Any]:
        if (twin := self._twins.get(id(agent))) is None:
            raise perdure.InvalidArgument(
                f"the agent {agent.name!r} has no steps. Name it in durable(..., others=[...])."
            )
        return twin

    def _add(self, agent: Agent[Any]) -> None:
        if id(agent) in self._twins:
            return
        if self.agents.setdefault(agent.name, agent) is not agent:
            raise perdure.InvalidArgument(f"two agents are named {agent.name!r}; rename one")
        functions = [tool for tool in agent.tools if isinstance(tool, FunctionTool)]
        if len({"model", *(tool.qualified_name for tool in functions)}) <= len(functions):
            raise perdure.InvalidArgument(
                f"{agent.name} has two tools of one name, or one named 'model'; rename one"
            )
        owner = self._steps, "" if agent is self._root else f"{agent.name}.", agent
        twin = copy.copy(agent)
        self._twins[id(agent)] = self._twins[id(twin)] = twin
        twin.model = model.DurableModel(*owner, self._provider)
        if not isinstance(agent.model, Model) and agent._uses_implicit_model_settings():
            # The runner gives these only to an agent that has its model by name.
            twin.model_settings = get_default_model_settings(agent.model)
        twin.tools = [tools.durable_tool(*owner, tool) for tool in agent.tools]
        twin.mcp_servers = [tools.DurableServer(*owner, one) for one in agent.mcp_servers]
        twin.handoffs = [self._handoff(one) for one in agent.handoffs]
        for tool in functions:
            if tool._agent_instance is not None:
                self._add(tool._agent_instance)

    def _handoff(self, target: Agent[Any] | Handoff[Any, Any]) -> Agent[Any] | Handoff[Any, Any]:
        if isinstance(target, Agent):
            self._add(target)
            return self.of(target)
        if target._agent_ref and isinstance(known := target._agent_ref(), Agent):
            self._add(known)

        async def hand_over(context: Any, arguments: str) -> Agent[Any]:
            return self.of(await target.on_invoke_handoff(context, arguments))

        return dataclasses.replace(target, on_invoke_handoff=hand_over)
