"""What a flow needs to know of the activities and flows that it calls."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import msgspec
from msgspec import UNSET, Struct, field

from perdure.flows.document import QUEUE, Call, Child, Flow, walk, workflow_type

MOST_BYTES = 256 * 1024


class Parameter(Struct, omit_defaults=True):
    name: str
    schema: dict[str, Any] = field(default_factory=dict)
    required: bool = True
    default: str = ""  # as JSON; empty if there is none, or if JSON cannot hold it


class Contract(Struct, omit_defaults=True):
    name: str
    queue: str
    parameters: list[Parameter] = field(default_factory=list)
    result: dict[str, Any] = field(default_factory=dict)
    description: str = ""
    takes_more: bool = False  # it has *args
    start_to_close: float | None = None
    heartbeat: float | None = None
    version: int = 0  # of a flow
    lists_aliases: bool = False  # so a run can tell that a field is unknown; 0.2.0's do not


# By the id of the step that calls it. A published version keeps its own, and so its code is fixed.
Contracts: TypeAlias = Mapping[str, Contract]


def of_flow(flow: Flow, version: int) -> Contract:
    parameters = [
        Parameter(
            input.name,
            {} if input.type == "any" or input.default is None else {"type": input.type},
            input.default is UNSET,
            "" if input.default is UNSET else msgspec.json.encode(input.default).decode(),
        )
        for input in flow.inputs
    ]
    return Contract(flow.name, QUEUE, parameters, description=flow.description, version=version)


def pinned_children(flow: Flow) -> set[tuple[str, int]]:
    return {(s.flow, s.version) for s in walk(flow.steps) if isinstance(s, Child) and s.version}


def children(flow: Flow, bound: Contracts) -> list[Contract]:
    """The flows that it calls."""
    steps = walk(flow.steps, commented=False)
    return [bound[step.id] for step in steps if isinstance(step, Child) and step.id in bound]


def pack(contracts: Contracts) -> bytes:
    """Each contract is written once, however many steps have it."""
    groups: dict[int, tuple[Contract, list[str]]] = {}
    for step, contract in contracts.items():
        groups.setdefault(id(contract), (contract, []))[1].append(step)
    return msgspec.json.encode(list(groups.values()))


def unpack(packed: bytes | str) -> Contracts:
    groups = msgspec.json.decode(packed, type=list[tuple[Contract, list[str]]])
    return {step: contract for contract, steps in groups for step in steps}


def bind(flow: Flow, activities: list[Contract], flows: Mapping[str, Contract]) -> Contracts:
    """`flows` is by workflow type, and by bare name for the latest versions."""
    by_name = {activity.name: activity for activity in reversed(activities)}
    by_queue = {(activity.name, activity.queue): activity for activity in activities}
    bound = {}
    for step in walk(flow.steps):
        found = None
        if isinstance(step, Call) and not step.external:
            found = by_queue.get((step.activity, step.queue)) or by_name.get(step.activity)
        elif isinstance(step, Child):
            found = flows.get(workflow_type(step.flow, step.version or 0))
        if found is not None:
            bound[step.id] = found
    return bound


def descendants(
    flow: Flow, bound: Contracts, load: Callable[[str, int], tuple[Flow, Contracts]]
) -> dict[str, tuple[Flow, Contracts]]:
    """The versions that it calls, and that those call, by their workflow types."""
    found: dict[str, tuple[Flow, Contracts]] = {}
    family = [(flow, bound)]
    for parent, known in family:
        for step in walk(parent.steps, commented=False):
            if isinstance(step, Child) and (child := known.get(step.id)):
                type = workflow_type(child.name, child.version)
                if type not in found:
                    found[type] = load(child.name, child.version)
                    family.append(found[type])
    return found
