"""Takes an operation's parameters to a worker, and rebuilds them there."""

import copy
import dataclasses
import functools
from typing import Any, get_type_hints

from pydantic import ConfigDict, TypeAdapter, with_config
from pydantic_ai import FunctionToolset, MCPServerTool, RunContext, ToolDefinition, UserError
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.durable_exec import (
    JSON_CODEC,
    CapabilityOperationParams,
    DurabilityEngineSpec,
    DurableRunContext,
    DynamicToolsetCallToolParams,
    ModelCancelSuspendedResponseParams,
    ModelCompactMessagesParams,
    ModelRequestParams,
    ToolsetCallToolParams,
    ToolsetGetToolsParams,
    WorkspaceCallParams,
)
from pydantic_ai.messages import ModelMessage
from pydantic_ai.models import ModelRequestContext, ModelRequestParameters
from pydantic_ai.settings import merge_model_settings
from typing_extensions import TypedDict  # pydantic takes no other before Python 3.12

import perdure
from perdure.contrib.agents import credentials

ENGINE = DurabilityEngineSpec(
    engine_name="Perdure",
    durable_unit_noun="step",
    durable_container_noun="workflow",
    codec=JSON_CODEC,
    serialization_failure=lambda error: UserError(f"a step's result is not JSON: {error}"),
    toolset_lifecycles={
        "function": "enter-outside-durable",
        "mcp": "enter-outside-durable",
        "dynamic": "enter-never",
    },
    unsupported_runtime_toolset_kinds=frozenset({"function", "mcp", "dynamic"}),
    thread_wakeable_loop=False,
    _records_unit_failures=True,
)

_KINDS = {
    kind.__name__: kind
    for kind in (
        CapabilityOperationParams,
        DynamicToolsetCallToolParams,
        ModelCancelSuspendedResponseParams,
        ModelCompactMessagesParams,
        ModelRequestParams,
        ToolsetCallToolParams,
        ToolsetGetToolsParams,
        WorkspaceCallParams,
    )
}


class _Tool(TypedDict):
    definition: ToolDefinition
    original_name: str | None


class _Request(TypedDict):
    messages: list[ModelMessage]
    model_settings: Any
    model_request_parameters: ModelRequestParameters


# How the fields that hold live objects are written.
_STAND_INS: dict[str, Any] = {
    "ctx": dict[str, Any],
    "run_context": dict[str, Any] | None,
    "model_settings": Any,
    "tool": _Tool,
    "request_context": _Request,
}
# A tool's arguments have been validated, so they go as Perdure's values, which arrive unchanged.
_ARGUMENTS = "tool_args"
_ON_THE_WORKER = "worker:"  # in place of the URL of an MCP server, whose settings may hold a key


class _StepContext(DurableRunContext[Any]):
    def unavailable_field_message(self, name: str) -> str:
        return (
            f"ctx.{name} is not sent to a step. Put what the tool needs in deps, or run it as "
            "workflow code with durable(agent, in_workflow=[...])."
        )


@functools.cache
def _adapter(name: str) -> TypeAdapter[dict[str, Any]]:
    kind = _KINDS[name]
    hints = get_type_hints(kind)
    names = [field.name for field in dataclasses.fields(kind) if field.name != _ARGUMENTS]
    fields = {name: _STAND_INS.get(name, hints[name]) for name in names}
    # Tools' results are written as they are for the model: bytes in base64, and by alias.
    config = with_config(ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))
    return TypeAdapter(config(TypedDict(kind.__name__, fields)))  # type: ignore[operator]


def context_of(params: Any) -> RunContext[Any] | None:
    return getattr(params, "ctx", None) or getattr(params, "run_context", None)


def dump(params: Any, agent: AbstractAgent[Any, Any]) -> dict[str, Any]:
    fields = {name: _dump_field(name, value, agent) for name, value in vars(params).items()}
    arguments = fields.pop(_ARGUMENTS, None)
    kind = type(params).__name__
    text = _adapter(kind).dump_json(fields, by_alias=True).decode()
    return {"kind": kind, "arguments": arguments, "json": text}


def _dump_field(name: str, value: Any, agent: AbstractAgent[Any, Any]) -> Any:
    if isinstance(value, RunContext):
        context = DurableRunContext.serialize_run_context(value)
        return {key: sorted(one) if isinstance(one, set) else one for key, one in context.items()}
    if name == "model_settings":
        return credentials.leave_out(value or {}, _own_settings(agent))
    if name == "model_request_parameters":
        tools = [_without_keys(tool, agent) for tool in value.native_tools]
        (value := copy.copy(value)).native_tools = tools
    if name == "tool":
        return _Tool(definition=value.tool_def, original_name=getattr(value, "original_name", None))
    if name == "request_context":
        parts = _Request.__annotations__
        return {part: _dump_field(part, getattr(value, part), agent) for part in parts}
    return value


def _without_keys(tool: Any, agent: AbstractAgent[Any, Any]) -> Any:
    if not isinstance(tool, MCPServerTool):
        return tool
    if tool == _own_servers(agent).get(tool.id):
        return MCPServerTool(id=tool.id, url=_ON_THE_WORKER)
    if tool.authorization_token or tool.headers:
        raise perdure.InvalidArgument(
            f"the token and headers of the MCP server {tool.id!r} would be stored in history. "
            "Build the agent with that server, and do not make it during the run."
        )
    return tool


def _own_servers(agent: AbstractAgent[Any, Any]) -> dict[str, MCPServerTool]:
    tools = agent.root_capability.get_native_tools()
    return {tool.id: tool for tool in tools if isinstance(tool, MCPServerTool)}


def load(request: dict[str, Any], deps: Any, agent: AbstractAgent[Any, Any], toolset: Any) -> Any:
    fields = _adapter(request["kind"]).validate_json(request["json"])
    for name in ("ctx", "run_context"):
        if fields.get(name) is not None:
            fields[name] = _StepContext.restore(
                fields[name], deps=deps, agent=agent, engine_spec=ENGINE
            )
    for holder in (fields, fields.get("request_context", {})):
        if "model_settings" in holder:
            tools = holder["model_request_parameters"].native_tools
            for place, tool in enumerate(tools):
                if isinstance(tool, MCPServerTool) and tool.url == _ON_THE_WORKER:
                    tools[place] = _own_servers(agent)[tool.id]
            settings = credentials.put_back(holder["model_settings"], _own_settings(agent))
            # The step retries, so that each attempt is counted and waits under the limits.
            holder["model_settings"] = {**settings, "max_retries": 0}
    if "request_context" in fields:  # the operation finds its model by id
        fields["request_context"] = ModelRequestContext(model=None, **fields["request_context"])  # type: ignore[arg-type]
    if tool := fields.get("tool"):
        is_function = isinstance(toolset, FunctionToolset)
        origin = {"original_name": tool["original_name"]} if is_function else {}
        fields["tool"] = toolset.tool_for_tool_def(tool["definition"], ctx=fields["ctx"], **origin)
    if request["arguments"] is not None:
        fields[_ARGUMENTS] = request["arguments"]
    return _KINDS[request["kind"]](**fields)


def _own_settings(agent: Any) -> dict[str, Any]:
    given = None if callable(agent.model_settings) else agent.model_settings
    return dict(merge_model_settings(getattr(agent.model, "settings", None), given) or {})
