"""Describes a worker's activities, with JSON Schemas, for the flows that will call them."""

import inspect
import json
import logging
from contextlib import suppress
from typing import Any

import msgspec
from temporalio.api.workflowservice.v1 import StartActivityExecutionRequest

from perdure.core.errors import InvalidArgument, Unimplemented
from perdure.core.limit_counters import Asked
from perdure.core.time import SECOND
from perdure.flows.contracts import MOST_BYTES, Contract, Parameter
from perdure.protocol.by_hand import DeclareOptions
from perdure.protocol.flows import RegisterActivities
from perdure.sdk.client import starting
from perdure.sdk.client.connection import Connection
from perdure.sdk.converter import annotations, conversions
from perdure.sdk.definitions import limit
from perdure.sdk.worker.catalogue import AnyActivity

log = logging.getLogger("perdure.worker")

_DESCRIPTION_CHARACTERS = 1000


async def register(connection: Connection, queues: dict[str, dict[str, AnyActivity]]) -> None:
    """Work does not depend on this, so a refusal of its content is only logged."""
    if not queues:
        return
    try:
        await connection.call(RegisterActivities(connection.namespace, describe_all(queues)))
        every = [activity for queue in queues.values() for activity in queue.values()]
        limits = {one.name: _limits(one) for one in every if one.given.get("limit")}
        await connection.call(
            DeclareOptions(connection.namespace, [*map(_declared, every)], limits)
        )
    except (InvalidArgument, Unimplemented) as refusal:
        log.warning("flows and the console will not know this worker's activities: %s", refusal)


def _declared(activity: AnyActivity) -> StartActivityExecutionRequest:
    shared = starting.shared("", activity.name, activity.scheduling, "fail")
    return StartActivityExecutionRequest.FromString(shared)


def _limits(activity: AnyActivity) -> tuple[Asked, ...]:
    return tuple(Asked(x.named_for(activity.name), x.rule) for x in limit.listed(activity.given))


def describe_all(queues: dict[str, dict[str, AnyActivity]]) -> list[Contract]:
    return [_describe(activity) for queue in queues.values() for activity in queue.values()]


def _describe(activity: AnyActivity) -> Contract:
    hints: dict[str, Any] = {}
    with suppress(Exception):  # a bad annotation is reported when the activity is called
        hints = annotations.hints(activity.function)
    declared = annotations.parameters(activity.function).parameters.values()
    named = [parameter for parameter in declared if parameter.kind != parameter.VAR_POSITIONAL]
    options = activity.scheduling
    contract = Contract(
        activity.name,
        options.queue,
        [_parameter(parameter, hints.get(parameter.name, Any)) for parameter in named],
        _schema(hints.get("return", Any)),
        (inspect.getdoc(activity.function) or "")[:_DESCRIPTION_CHARACTERS],
        takes_more=len(named) < len(declared),
        start_to_close=options.start_to_close / SECOND if "start_to_close" in activity.given else 0,
        heartbeat=options.heartbeat / SECOND,
        lists_aliases=True,
    )
    if len(msgspec.json.encode(contract)) > MOST_BYTES:
        contract.result = {}
        contract.parameters = [Parameter(p.name, {}, p.required) for p in contract.parameters]
    return contract


def _parameter(parameter: inspect.Parameter, annotation: Any) -> Parameter:
    default, is_required = parameter.default, parameter.default is parameter.empty
    schema = _schema(annotation)
    if default is None and schema:
        definitions = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
        schema = {"anyOf": schema.get("anyOf") or [schema, {"type": "null"}], **definitions}
    text = ""
    if not is_required and not isinstance(default, bytes | bytearray):
        with suppress(TypeError, ValueError):
            plain = msgspec.to_builtins(default, enc_hook=conversions.to_builtins, str_keys=True)
            text = json.dumps(plain, allow_nan=False)
    return Parameter(parameter.name, schema, is_required, text)


def _schema(annotation: Any) -> dict[str, Any]:
    """Empty, which allows any value, for a type that has none."""
    definitions: dict[str, Any] = {}

    def of_model(kind: Any) -> dict[str, Any]:
        from perdure.sdk.worker import model_schemas  # it needs pydantic

        schema = model_schemas.of_model(kind)
        definitions.update(schema.pop("$defs", {}))
        return schema

    try:
        schema = msgspec.json.schema(annotation, schema_hook=of_model)
        if definitions:
            schema["$defs"] = definitions | schema.get("$defs", {})
        plain: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(schema))
    except Exception:
        return {}
    return plain
