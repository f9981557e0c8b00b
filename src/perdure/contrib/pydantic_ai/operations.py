"""Runs each of Pydantic AI's operations as a step."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal

from pydantic_ai import FunctionToolset, ModelRequest, ModelResponse, RunUsage, UserPromptPart
from pydantic_ai import exceptions as errors
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.durable_exec import (
    BoundDurableOperation,
    DurableOperation,
    JournalOperationNamer,
    ModelRequestId,
    ModelRequestParams,
    RegisteredOperationBackend,
    RoleBasedOperationConfig,
    ToolsetCallToolId,
    durable_unit_scope,
    is_non_retryable,
)
from pydantic_core import to_jsonable_python

import perdure
from perdure.contrib.agents import Entry, credentials, steps, transcript
from perdure.contrib.pydantic_ai import transport

Operation = DurableOperation[Any, Any, Any]

_MODEL = "model"
_FINAL = (errors.ModelRequestRejectedError, errors.ModelQuotaExceededError)


class Backend(RegisteredOperationBackend[dict[str, Any]]):
    agent: AbstractAgent[Any, Any]

    def __init__(self, agent_steps: steps.Steps) -> None:
        def resolve_tool(_: object, __: object, name: str) -> dict[str, Any] | Literal[False]:
            return False if name in agent_steps.in_workflow else {}

        super().__init__(
            namer=JournalOperationNamer(""),
            config=RoleBasedOperationConfig(
                model={}, event={}, capability={}, tool={}, resolve_tool=resolve_tool
            ),
        )
        self.steps = agent_steps
        self._operations: dict[str, Operation] = {}

    @functools.cached_property
    def _toolsets(self) -> dict[str | None, Any]:
        leaves: list[Any] = []
        for toolset in self.agent.toolsets:
            toolset.apply(leaves.append)
        return {leaf.id: leaf for leaf in leaves}

    def check_tools(self) -> None:
        sets = self._toolsets.values()
        plain = [one for one in sets if isinstance(one, FunctionToolset)]
        self.steps.check_tools(
            [name for one in plain for name in one.tools], len(plain) < len(sets)
        )

    def execution_attempt(self) -> int:
        return perdure.context().info.attempt

    def register(
        self, operation: Operation, *, name: str, config: dict[str, Any]
    ) -> tuple["_Bound", Sequence[Callable[..., object]]]:
        key = name.strip("_").replace("__", ".").replace(".<agent>", "")
        self._operations[key] = operation
        # A step has its tool's name where that is known beforehand.
        named = [_MODEL] if isinstance(operation.operation_id, ModelRequestId) else [key]
        if isinstance(operation.operation_id, ToolsetCallToolId):
            named += getattr(self._toolset_of(operation), "tools", ())
        for each in named:
            self.steps.define(each, self._perform)
        return _Bound(self, operation, key), ()

    def _toolset_of(self, operation: Operation) -> Any:
        return self._toolsets.get(getattr(operation.operation_id, "toolset_id", ""))

    async def _perform(self, request: dict[str, Any], deps: Any) -> dict[str, Any]:
        operation = self._operations[request["operation"]]
        params = transport.load(request, deps, self.agent, self._toolset_of(operation))
        is_model = isinstance(operation.operation_id, ModelRequestId)
        usage = getattr(transport.context_of(params), "usage", RunUsage())
        used_before = copy.deepcopy(usage)
        if is_model and self.steps.streams:
            steps.begin_answer()
        try:
            with durable_unit_scope():
                result = await operation.handler(params)
            if getattr(operation.operation_id, "streaming", False) and _is_cut(_response(result)):
                raise steps.broken_answer()
            sent: Any = operation.result_codec.dump(result)
        except Exception as error:
            if is_model and isinstance(error, errors.ModelHTTPError):
                self.steps.spend(0)
            if is_model or isinstance(error, errors.ModelAPIError) or is_non_retryable(error):
                raise _failure(error) from None
            raise
        if is_model:
            self.steps.spend(_response(result).usage.total_tokens or None)
        # A tool may have run another agent on this run's account.
        used = None if usage == used_before else to_jsonable_python(usage - used_before)
        # As JSON, a tool's result would lose the class that hooks and validators look for.
        is_exact = getattr(result, "kind", "") == "tool_return" and perdure.is_value(result.result)
        if is_exact:
            return {"value": {**sent, "result": None}, "used": used, "exact": result.result}
        return {"value": sent, "used": used}


class _Bound(BoundDurableOperation[Any, Any, Any]):
    def __init__(self, backend: Backend, operation: Operation, key: str) -> None:
        self._backend, self._operation, self._key = backend, operation, key
        self._steps = backend.steps

    @property
    def operation(self) -> Operation:
        return self._operation

    async def __call__(self, params: Any, *, config: object | None = None) -> Any:
        request = {"operation": self._key, **transport.dump(params, self._backend.agent)}
        context = transport.context_of(params)
        deps = context and context.deps
        try:
            if isinstance(self._operation.operation_id, ModelRequestId):
                return await self._call_model(params, request, deps)
            if isinstance(self._operation.operation_id, ToolsetCallToolId):
                return await self._call_tool(params, request, deps)
            return self._result(await self._steps.call(self._key, {}, request, deps, {}), context)
        except perdure.Failed as failed:
            if error := _model_error(failed):
                raise error from failed
            raise

    def _result(self, outcome: steps.Outcome, context: Any) -> Any:
        if used := outcome.result["used"]:
            context.usage.incr(transport.ENGINE.codec.load(RunUsage, used))
        result = self._operation.result_codec.load(outcome.result["value"])
        if "exact" in outcome.result:
            result.result = outcome.result["exact"]
        return result

    async def _call_model(self, params: ModelRequestParams, request: Any, deps: Any) -> Any:
        agent, prompts = self._steps.name, [_prompt(message) for message in params.messages]
        if prompts[-1] and params.attempt == 1:
            transcript.write(Entry("user", agent, prompts[-1]))
        prompt = next(filter(None, reversed(prompts)), "")
        outcome = await self._steps.call_model(_MODEL, prompt, request, request["json"], deps)
        result = self._result(outcome, params.run_context)
        response = _response(result)
        transcript.write(
            Entry(
                "model",
                agent,
                response.text or "",
                response.model_name or "",
                id=outcome.source,
                input_tokens=response.usage.input_tokens,
                output_tokens=response.usage.output_tokens,
                seconds=outcome.seconds,
            )
        )
        return result

    async def _call_tool(self, params: Any, request: Any, deps: Any) -> Any:
        name = params.name if params.name in self._steps.activities else self._key
        id = params.ctx.tool_call_id
        outcome = await self._steps.call_tool(name, params.name, id, request, deps)
        value = outcome.result["value"]
        if value["kind"] != "approval_required":
            said = outcome.result.get("exact", value.get("result", value.get("message", "")))
            arguments, said = to_jsonable_python(
                (params.tool_args, said), serialize_unknown=True, bytes_mode="base64"
            )
            transcript.write_tool(self._steps.name, params.name, arguments, said, outcome.seconds)
        return self._result(outcome, params.ctx)


def _response(result: Any) -> ModelResponse:
    response: ModelResponse = getattr(result, "response", result)
    return response


def _is_cut(response: ModelResponse) -> bool:
    has_ended = (
        "finish_reason" in (response.provider_details or {}) or response.state == "suspended"
    )
    return bool(response.usage.unmeasured_requests) and not has_ended


def _prompt(message: object) -> str:
    parts = message.parts if isinstance(message, ModelRequest) else ()
    contents = [part.content for part in parts if isinstance(part, UserPromptPart)]
    items = [item for one in contents for item in ([one] if isinstance(one, str) else one)]
    return "\n".join(item if isinstance(item, str) else f"[{item.kind}]" for item in items)


_CATEGORIES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        errors.ModelContextWindowExceededError,
        errors.ModelAuthenticationError,
        errors.ModelNotFoundError,
        errors.ModelRequestRejectedError,
        errors.ModelRateLimitError,
        errors.ModelQuotaExceededError,
        errors.ModelOverloadedError,
        errors.ModelUnavailableError,
        errors.ModelServerError,
        errors.ModelTimeoutError,
    )
}


def _failure(error: Exception) -> perdure.Fail:
    if not isinstance(error, errors.ModelAPIError):
        return steps.model_failure(error, None, None, is_final=is_non_retryable(error))
    status = getattr(error, "status_code", None)
    details = {
        "model": error.model_name,
        "status": status,
        "body": credentials.masked(transcript.as_text(error.body), error)[:1000],
        "category": next((k for k, kind in _CATEGORIES.items() if isinstance(error, kind)), ""),
    }
    is_final = isinstance(error, _FINAL)
    return steps.model_failure(error, status, error.retry_after, is_final=is_final, details=details)


def _model_error(failed: perdure.Failed) -> Exception | None:
    """The framework's own kind of error, which fallbacks and the application look for."""
    match failed.details:
        case {"model": model, "status": int(status), "body": body, "category": category}:
            kind = _CATEGORIES.get(category)
            return errors.ModelHTTPError.for_category(
                kind, status_code=status, model_name=model, body=body
            )
        case {"model": model, "status": None, "category": category}:
            error: Exception = _CATEGORIES.get(category, errors.ModelAPIError)(
                model, failed.message
            )
            return error
    return None
