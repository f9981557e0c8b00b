"""A model whose calls are steps."""

import dataclasses
import json
import re
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from contextvars import ContextVar
from email.utils import parsedate_to_datetime
from typing import Any, NoReturn

import openai
from agents import (
    Agent,
    AgentOutputSchema,
    AgentOutputSchemaBase,
    AgentsException,
    FunctionTool,
    Handoff,
    Model,
    ModelBehaviorError,
    ModelProvider,
    ModelResponse,
    ModelSettings,
    ModelTracing,
    Tool,
    Usage,
)

# The SDK's own runner uses it, and it has no public name.
from agents.models._retry_runtime import provider_managed_retries_disabled
from agents.usage import deserialize_usage, serialize_usage
from openai.types.responses import Response
from pydantic_core import to_json

from perdure.contrib.agents import Entry, credentials, steps, transcript

# The run's context, which the SDK does not give to a model. A limit's key may need it.
context: ContextVar[Any] = ContextVar("perdure.agent.context", default=None)


# The provider chose to end its answer, and would again. The SDK says so only in words.
_ENDED_EARLY = re.compile("incomplete|length|content_filter")


class DurableModel(Model):
    def __init__(
        self, agent_steps: steps.Steps, prefix: str, agent: Agent[Any], provider: ModelProvider
    ) -> None:
        self._steps, self._agent, self._provider = agent_steps, agent, provider
        self._name = f"{prefix}model"
        agent_steps.define(self._name, self._perform)

    async def get_response(
        self,
        system_instructions: str | None,
        input: Any,
        model_settings: ModelSettings,
        tools: list[Tool],
        output_schema: AgentOutputSchemaBase | None,
        handoffs: list[Handoff],
        tracing: ModelTracing,
        **more: Any,
    ) -> ModelResponse:
        settings = {**_fields(model_settings), "retry": None}  # that is for the runner
        own = _fields(self._agent.model_settings)
        request = to_json(
            {
                "system_instructions": system_instructions,
                "input": input,
                "model_settings": credentials.leave_out(settings, own),
                "tools": [_describe_tool(tool) for tool in tools],
                "handoffs": [{name: getattr(one, name) for name in _HANDOFF} for one in handoffs],
                **more,
            }
        ).decode()
        outcome = await self._steps.call_model(
            self._name, last_prompt(input), request, request, context.get()
        )
        reply = json.loads(outcome.result)
        response, usage = Response.construct(**reply), deserialize_usage(reply["counted"])
        transcript.write(
            Entry(
                "model",
                self._agent.name,
                response.output_text,
                reply["model"],
                id=outcome.source,
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                seconds=outcome.seconds,
            )
        )
        return ModelResponse(response.output, usage, reply["id"])

    def stream_response(self, *args: Any, **more: Any) -> NoReturn:
        raise NotImplementedError("a workflow's runner does not stream")

    async def _perform(self, request: str, _: Any) -> str:
        agent, given = self._agent, json.loads(request)
        model = (
            agent.model if isinstance(agent.model, Model) else self._provider.get_model(agent.model)
        )
        own = _fields(agent.model_settings)
        settings = credentials.put_back(given["model_settings"], own)
        implicit = {n for n in agent._implicit_request_fields() if settings.get(n) == own.get(n)}
        given |= {
            # A model drops the defaults that it cannot take.
            "model_settings": model._get_request_settings(
                ModelSettings(**settings),
                prompt=given["prompt"],
                has_tools=bool(given["tools"] or given["handoffs"]),
                implicit_fields=implicit,
            ),
            "tools": [self._tool(tool) for tool in given["tools"]],
            "handoffs": [Handoff(**one, on_invoke_handoff=_never) for one in given["handoffs"]],
            "output_schema": _output_schema(agent.output_type),
            "tracing": ModelTracing.DISABLED,
        }
        try:
            with provider_managed_retries_disabled(True):
                ask = (
                    _streamed(model, given) if self._steps.streams else model.get_response(**given)
                )
                response = await ask
        except Exception as error:
            may_pass = type(error) is ModelBehaviorError and not _ENDED_EARLY.search(str(error))
            is_final = isinstance(error, AgentsException) and not may_pass
            is_final |= getattr(error, "code", None) == "insufficient_quota"
            if status := getattr(error, "status_code", None):
                self._steps.spend(0)
            raise steps.model_failure(
                error, status, _retry_after(error), is_final=is_final
            ) from None
        self._steps.spend(response.usage.total_tokens or None)
        reply = {
            "id": response.response_id,
            "model": str(getattr(model, "model", "")),
            "output": [
                item.model_dump(mode="json", exclude_unset=True) for item in response.output
            ],
            "counted": serialize_usage(response.usage),
        }
        return json.dumps(reply, ensure_ascii=False)

    def _tool(self, described: dict[str, Any]) -> Tool:
        """The worker's own where it has one, since a hosted tool's settings may hold a key."""
        for tool in self._agent.tools:
            if _describe_tool(tool)["key"] == described["key"]:
                return tool
        return FunctionTool(**described["function"], on_invoke_tool=_never)


_FUNCTION = ("name", "description", "params_json_schema", "strict_json_schema")
_HANDOFF = (
    "tool_name",
    "tool_description",
    "input_json_schema",
    "agent_name",
    "strict_json_schema",
)


def _describe_tool(tool: Tool) -> dict[str, Any]:
    if isinstance(tool, FunctionTool):
        return {"key": tool.qualified_name, "function": {k: getattr(tool, k) for k in _FUNCTION}}
    label = getattr(tool, "tool_config", {}).get("server_label", "")
    return {"key": f"{type(tool).__name__}:{label}"}


async def _never(*_: Any) -> NoReturn:
    raise AssertionError("a model only reads the descriptions of tools and handoffs")


def _fields(settings: ModelSettings) -> dict[str, Any]:
    pairs = ((field.name, getattr(settings, field.name)) for field in dataclasses.fields(settings))
    return {name: value for name, value in pairs if value is not None}


def _output_schema(kind: Any) -> AgentOutputSchemaBase | None:
    if kind is None or kind is str:
        return None
    return kind if isinstance(kind, AgentOutputSchemaBase) else AgentOutputSchema(kind)


async def _streamed(model: Model, given: dict[str, Any]) -> ModelResponse:
    steps.begin_answer()
    given["model_settings"].include_usage = True
    events: AsyncIterator[Any] = model.stream_response(**given)
    response = None
    async for event in events:
        if event.type == "response.output_text.delta":
            transcript.write_token(event.delta)
        elif event.type == "response.completed":
            response = event.response
    if response is None or response.usage is None:
        raise steps.broken_answer()
    counts = response.usage.model_dump(exclude_none=True)
    usage = Usage()
    usage.add(deserialize_usage({**counts, "requests": 1}))
    return ModelResponse(
        response.output, usage, None if response.id == "__fake_id__" else response.id
    )


def _retry_after(error: Exception) -> float | None:

    if not isinstance(error, openai.APIStatusError):
        return None
    headers = error.response.headers
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None


def last_prompt(input: Any) -> str:
    if isinstance(input, str):
        return input
    said = [item["content"] for item in input if item.get("role") == "user"]
    if not said or isinstance(said[-1], str):
        return "".join(said[-1:])
    return "\n".join(part.get("text") or f"[{part.get('type')}]" for part in said[-1])
