"""The values that a run is started with."""

from msgspec import UNSET

from perdure.flows import types
from perdure.flows.document import Flow, Input
from perdure.flows.problems import BadFlow, Problem, did_you_mean
from perdure.flows.types import Type


def misfit(input: Input, value: object) -> str | None:
    if value is None and input.default is None:
        return None
    return types.misfit(types.of_value(value), Type(input.type))


def arguments(flow: Flow, given: dict[str, object]) -> list[object]:
    """A run's inputs by position, with defaults filled in."""
    known = [input.name for input in flow.inputs]
    problems = [
        Problem("", name, f"the flow has no such input{did_you_mean(name, known)}")
        for name in sorted(given.keys() - known)[:10]
    ]
    values = [given.get(input.name, input.default) for input in flow.inputs]
    for input, value in zip(flow.inputs, values, strict=True):
        if why := "is required" if value is UNSET else misfit(input, value):
            problems.append(Problem("", input.name, f"this input {why}"))
    if problems:
        raise BadFlow(problems[:20])
    return values
