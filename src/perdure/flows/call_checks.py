"""The checks of a step that calls an activity or a child flow."""

import json

from perdure.core import limits
from perdure.core.errors import InvalidArgument
from perdure.flows import document as d
from perdure.flows import layout, names, types
from perdure.flows.analysis import Walker
from perdure.flows.contracts import Contract
from perdure.flows.expressions import Value
from perdure.flows.types import ANY, Type

_LONGEST_DEFAULT = 2000


def check(
    walker: Walker, step: d.Call | d.Child, contract: Contract | None, known: list[str] | None
) -> Type:
    """Gives the type of the result."""
    if isinstance(step, d.Call):
        _check_activity(walker, step, contract, known)
    elif trouble := names.flow_trouble(step.flow):
        walker.report("flow", trouble if step.flow else "choose a flow")
    elif contract is None and known is not None:
        version = f" as version {step.version}" if step.version else ""
        walker.report("flow", f"no flow named {step.flow!r} is published{version}")
    walker.found.arguments[step.id] = _arguments(walker, step, contract)
    handler, result = step.on_error, walker.type_of(contract.result) if contract else ANY
    walker.found.results[step.id] = result
    if step.mode == "async" and step.output:
        walker.report("output", "an async call has no output; its Await gives the result")
    if step.mode == "async" and handler.then == "branch":
        walker.report("onError.then", "an async call fails at its Await; put that in a Try")
    if step.mode == "sequential" and step.handle:
        walker.report("handle", 'only an async call has a handle; set "mode" to "async"')
    if handler.steps and handler.then != "branch":
        walker.report("onError.then", 'the handler has steps, so this must be "branch"')
    if handler.then == "default":
        default = walker.value("onError.default", handler.default).type
        is_alike = result.kind == default.kind != "any" and not types.misfit(default, result)
        return result if is_alike else types.either(result, default)
    return result


def check_name(walker: Walker, field: str, name: str) -> bool:
    try:
        limits.check_name(field, name)
        if field == "queue":
            limits.check_queue(name)
    except InvalidArgument as error:
        walker.report(field, str(error))
        return False
    return True


def _check_activity(
    walker: Walker, step: d.Call, contract: Contract | None, known: list[str] | None
) -> None:
    is_named = check_name(walker, "activity", step.activity)
    if is_named and contract is None and known is not None and not step.external:
        advice = (
            walker.suggest(step.activity, known) or "; start its worker, or mark it as external"
        )
        walker.report("activity", f"no worker has registered {step.activity!r}{advice}")
    if step.queue:
        check_name(walker, "queue", step.queue)
    if step.local and step.external:
        walker.report("local", "a local activity runs in the flow's worker, so is not external")
    if retry := step.retry:
        if (retry.max_interval or retry.first_interval) < retry.first_interval:
            walker.report("retry.maxInterval", "it cannot be shorter than the first interval")
        for error in retry.non_retryable:
            check_name(walker, "retry.nonRetryable", error)
            if error.startswith("TemporalTimeout:"):
                walker.report("retry.nonRetryable", "to limit timeouts, set the retry timeout")


def _arguments(walker: Walker, step: d.Call | d.Child, contract: Contract | None) -> list[Value]:
    given = {name: walker.value(f"input.{name}", text) for name, text in step.input.items()}
    if contract is None:
        is_external = isinstance(step, d.Call) and step.external
        return _by_position(walker, given) if is_external else list(given.values())
    arguments: list[Value | None] = []
    for parameter in contract.parameters:
        field, value = f"input.{parameter.name}", given.pop(parameter.name, None)
        if value is None and parameter.required:
            walker.report(field, f"{parameter.name!r} is required")
        elif value and (why := types.misfit(value.type, walker.type_of(parameter.schema))):
            walker.report(field, f"{parameter.name!r} {why}")
        arguments.append(value)
    if contract.takes_more:
        arguments += _by_position(walker, given)
    else:
        for name in given:
            advice = walker.suggest(name, (parameter.name for parameter in contract.parameters))
            walker.report(f"input.{name}", f"{contract.name} has no input {name!r}{advice}")
    # An activity fills in its last defaults itself. Any before a given argument hold its place.
    while arguments and arguments[-1] is None and isinstance(step, d.Call):
        arguments.pop()
    for place, parameter in enumerate(contract.parameters[: len(arguments)]):
        if arguments[place] is None and 0 < len(parameter.default) <= _LONGEST_DEFAULT:
            arguments[place] = Value(layout.literal(json.loads(parameter.default)))
        elif arguments[place] is None and not parameter.required:
            why = "is required here, since its default cannot be written in its place"
            walker.report(f"input.{parameter.name}", f"{parameter.name!r} {why}")
    return [argument or Value("...") for argument in arguments]


def _by_position(walker: Walker, given: dict[str, Value]) -> list[Value]:
    """Their names give their order, since a tool that saves JSON may reorder an object's keys."""
    positions = [str(number + 1) for number in range(len(given))]
    if given.keys() == set(positions):
        return [given[position] for position in positions]
    if len(given) > 1:
        why = f"these arguments are passed by position, so name them 1 to {len(given)}"
        walker.report(f"input.{min(given.keys() - positions)}", why)
    return list(given.values())


def result_name(step: d.Invocation) -> str:
    """The variable that takes the whole result. No user's variable begins with `_`."""
    for name, text in step.output.items():
        if text.strip() == "result":
            return names.variable(name)
    return f"_{step.id.replace('-', '_')}_result"


def map_output(walker: Walker, step: d.Call | d.Child, result: Type) -> None:
    """No expression can read what another sets, so the order of the mapping means nothing."""
    walker.result, walker.mapped = Value(result_name(step), result), set(step.output)
    for name, text in step.output.items():
        walker.mapped.remove(name)
        walker.assign(f"output.{name}", name, walker.value(f"output.{name}", text).type)
        walker.mapped.add(name)
    walker.result, walker.mapped = None, set()
