"""Tools and MCP servers whose calls are steps."""

import copy
import dataclasses
import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from agents import (
    Agent,
    AgentsException,
    CodeInterpreterTool,
    FileSearchTool,
    FunctionTool,
    HostedMCPTool,
    ImageGenerationTool,
    RunContextWrapper,
    Tool,
    ToolSearchTool,
    Usage,
    WebSearchTool,
)
from agents.mcp import MCPServer
from agents.tool_context import ToolContext
from agents.usage import deserialize_usage, serialize_usage
from mcp import types as mcp
from pydantic import BaseModel
from pydantic_core import to_json

import perdure
from perdure.contrib.agents import steps, transcript
from perdure.contrib.openai_agents import model

# The provider runs these within the model's call.
_HOSTED = (
    CodeInterpreterTool,
    FileSearchTool,
    HostedMCPTool,
    ImageGenerationTool,
    ToolSearchTool,
    WebSearchTool,
)


class _Usage(Usage):
    """Keeps what a tool adds to it, for the run's own."""

    def __init__(self, so_far: Usage) -> None:
        super().__init__(
            **{f.name: getattr(so_far, f.name) for f in dataclasses.fields(so_far) if f.init}
        )
        self.added = Usage()

    def add(self, other: Usage) -> None:
        super().add(other)
        self.added.add(other)


def durable_tool(agent_steps: steps.Steps, prefix: str, agent: Agent[Any], tool: Tool) -> Tool:
    if isinstance(tool, _HOSTED):
        return tool
    if not isinstance(tool, FunctionTool):
        raise perdure.InvalidArgument(
            f"a {type(tool).__name__} cannot run as a step; put its work in a function tool"
        )
    if tool._agent_instance is not None or tool.name in agent_steps.in_workflow:
        return _in_workflow(tool)
    name = prefix + tool.qualified_name

    async def perform(request: dict[str, Any], context: Any) -> Any:
        given = ToolContext(
            context,
            usage := _Usage(deserialize_usage(request["usage"])),
            tool.name,
            request["id"],
            request["arguments"],
            agent=agent,
            turn_input=json.loads(request["turn_input"]),
        )
        try:
            result = await tool.on_invoke_tool(given, request["arguments"])
        except AgentsException as error:  # such as arguments that do not fit
            raise perdure.Fail(str(error), type=type(error).__name__, retry=False) from error
        return {
            "output": result if perdure.is_value(result) else str(result),  # as the model sees it
            "used": None if usage.added == Usage() else serialize_usage(usage.added),
        }

    async def invoke(given: ToolContext[Any], arguments: str) -> Any:
        request = {
            "arguments": arguments,
            "id": given.tool_call_id,
            "usage": serialize_usage(given.usage),
            "turn_input": to_json(given.turn_input).decode(),
        }
        outcome = await agent_steps.call_tool(
            name, tool.name, given.tool_call_id, request, given.context
        )
        output, used = outcome.result["output"], outcome.result["used"]
        if used:
            given.usage.add(deserialize_usage(used))
        transcript.write_tool(agent.name, tool.name, arguments, output, outcome.seconds)
        return output

    agent_steps.define(name, perform)
    twin = copy.copy(tool)
    twin.on_invoke_tool = invoke
    return twin


_mistakes: ContextVar[list[Exception] | None] = ContextVar("perdure.agent.mistakes", default=None)


@contextmanager
def noting_mistakes() -> Iterator[None]:
    try:
        yield
    except (perdure.InvalidArgument, perdure.BadValue, perdure.Fail) as error:
        if (found := _mistakes.get()) is not None:
            found.append(error)
        raise


def _in_workflow(tool: FunctionTool) -> FunctionTool:
    """The SDK tells the model of a tool's errors and goes on. A program's mistakes must be seen."""

    async def invoke(given: ToolContext[Any], arguments: str) -> Any:
        token = _mistakes.set(found := list[Exception]())
        try:
            result = await own(given, arguments)
        finally:
            _mistakes.reset(token)
        if found:
            raise found[0]
        return result

    twin = copy.copy(tool)
    own, twin.on_invoke_tool = twin.on_invoke_tool, invoke
    return twin


class DurableServer(MCPServer):
    """Workers connect the server itself. Its policies, such as for approval, are read from it."""

    def __init__(
        self, agent_steps: steps.Steps, prefix: str, agent: Agent[Any], server: MCPServer
    ) -> None:
        self._steps, self._agent, self._server = agent_steps, agent, server
        # Its default name has its command or URL, which may hold a key and differ between hosts.
        self._prefix = f"{prefix}mcp{agent.mcp_servers.index(server) + 1}"
        agent_steps.define(f"{self._prefix}.list_tools", self._list)
        agent_steps.define(f"{self._prefix}.call_tool", self._call)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._server, name)

    @property
    def name(self) -> str:
        return self._server.name

    async def list_tools(self, run_context: Any = None, agent: Any = None) -> list[mcp.Tool]:
        context = run_context and run_context.context
        outcome = await self._steps.call(f"{self._prefix}.list_tools", {}, None, context, {})
        return [mcp.Tool.model_validate(tool) for tool in outcome.result]

    async def _list(self, _: None, context: Any) -> list[Any]:
        tools = await self._server.list_tools(RunContextWrapper(context), self._agent)
        return [_to_json(tool) for tool in tools]

    async def call_tool(
        self, tool_name: str, arguments: dict[str, Any] | None, meta: dict[str, Any] | None = None
    ) -> mcp.CallToolResult:
        request = {"tool_name": tool_name, "arguments": arguments} | (
            {"meta": meta} if meta else {}
        )
        outcome = await self._steps.call_tool(
            f"{self._prefix}.call_tool",
            tool_name,
            json.dumps(arguments),
            request,
            model.context.get(),
        )
        result = mcp.CallToolResult.model_validate(outcome.result)
        said = "\n".join(getattr(part, "text", f"[{part.type}]") for part in result.content)
        transcript.write_tool(self._agent.name, tool_name, arguments, said, outcome.seconds)
        return result

    async def _call(self, request: dict[str, Any], _: Any) -> Any:
        return _to_json(await self._server.call_tool(**request))

    async def _refuse(self, *_: Any, **__: Any) -> Any:
        raise perdure.InvalidArgument("a workflow can only list and call an MCP server's tools")

    connect = cleanup = list_prompts = get_prompt = _refuse


def _to_json(message: BaseModel) -> Any:
    return message.model_dump(mode="json", by_alias=True, exclude_unset=True)
