"""The checks of a step that calls an activity or a child flow."""

import json

from perdure.core import limits
from perdure.core.errors import InvalidArgument
from perdure.flows import document as d
from perdure.flows import fields, layout, names, types
from perdure.flows.analysis import Argument, Walker
from perdure.flows.contracts import Contract, Parameter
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


def _arguments(walker: Walker, step: d.Call | d.Child, contract: Contract | None) -> list[Argument]:
    """In the order of the parameters, or of their names if those are not known."""
    given = {name: walker.value(f"input.{name}", text) for name, text in step.input.items()}
    if isinstance(step, d.Call) and step.external:
        return _by_position(walker, given)
    if contract is None:
        if all(name.isdigit() for name in given):
            return _by_position(walker, given)
        return [_argument(walker, step, Parameter(name), given[name]) for name in sorted(given)]
    places = {parameter.name: place for place, parameter in enumerate(contract.parameters)}
    more = {name: value for name, value in given.items() if name not in places}
    # The last defaults are the activity's to fill in. Others hold their places, which a worker
    # that binds by position needs.
    needs_all = isinstance(step, d.Child) or (contract.takes_more and bool(more))
    last = max((places[name] for name in given if name in places), default=-1)
    arguments = []
    for place, parameter in enumerate(contract.parameters):
        name = parameter.name
        if name in given:
            argument = _argument(walker, step, parameter, given[name])
            arguments.append(argument if contract.lists_aliases else argument._replace(schema={}))
        elif parameter.required:
            walker.report(f"input.{name}", f"{name!r} is required")
            arguments.append(Argument(name, Value("..."), {}))
        elif (needs_all or place < last) and 0 < len(parameter.default) <= _LONGEST_DEFAULT:
            default = Value(layout.literal(json.loads(parameter.default)), uncounted=0)
            arguments.append(Argument(name, default, {}))
        elif needs_all:
            why = "is required here, since its default cannot be written in its place"
            walker.report(f"input.{name}", f"{name!r} {why}")
    if contract.takes_more and more:
        return [one._replace(name="") for one in arguments] + _by_position(walker, more)
    for name in more:
        advice = walker.suggest(name, places)
        walker.report(f"input.{name}", f"{contract.name} has no input {name!r}{advice}")
    return arguments


def _argument(walker: Walker, step: d.Step, parameter: Parameter, value: Value) -> Argument:
    name, schema = parameter.name, walker.outline_of(parameter.schema)
    misfit = types.misfit(value.type, walker.type_of(parameter.schema))
    unknown = fields.find_unknown(value.written, schema, allows_surplus=False)
    if names.parameter(name) != name:
        walker.report(f"input.{name}", f"{name!r} cannot be the name of a parameter")
    elif misfit:  # a misspelling explains a missing field better
        walker.report(f"input.{name}", f"{name!r} {unknown or misfit}")
    elif unknown:
        walker.report_hazard(step.id, f"input.{name}", f"{name!r} {unknown}")
    return Argument(name, value, schema)


def _by_position(walker: Walker, given: dict[str, Value]) -> list[Argument]:
    """Their names give their order, since a tool that saves JSON may reorder an object's keys."""
    positions = [str(number + 1) for number in range(len(given))]
    if given.keys() == set(positions):
        return [Argument("", given[position], {}) for position in positions]
    if len(given) > 1:
        why = f"these arguments are passed by position, so name them 1 to {len(given)}"
        walker.report(f"input.{min(given.keys() - positions)}", why)
    return [Argument("", value, {}) for value in given.values()]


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
        walker.set_to(f"output.{name}", name, f"output.{name}", text)
        walker.mapped.add(name)
    walker.result, walker.mapped = None, set()
