"""The flow document. Its JSON Schema is derived from these classes.

A field that must be filled in still has an empty default, so that an unfinished draft can be read
and saved. The checks report it.
"""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, TypeAlias

import msgspec
from msgspec import UNSET, Meta, Struct, field

QUEUE = "flows"
MOST_BYTES = 1024 * 1024
MOST_STEPS = 2000
MOST_DEPTH = 32

Id: TypeAlias = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]+$(?!\n)", max_length=64)]
Name: TypeAlias = Annotated[str, Meta(max_length=250)]
Text: TypeAlias = Annotated[str, Meta(max_length=10_000)]
Expression: TypeAlias = Annotated[
    str, Meta(max_length=10_000, description="An expression in the flows' subset of Python.")
]
Seconds: TypeAlias = Annotated[float, Meta(ge=0.001, le=10**9, description="In seconds.")]
InputType: TypeAlias = Literal["string", "integer", "number", "boolean", "array", "object", "any"]


class Part(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True, rename="camel"):
    pass


class Base(Part, kw_only=True, tag_field="type"):
    id: Id
    label: Name = ""
    description: Text = ""
    comment: bool = False

    def branches(self) -> list[list["Step"]]:
        return []


class Retry(Part, kw_only=True):
    """Without this, a call has exactly one attempt. `timeout` covers all attempts."""

    first_interval: Seconds = 1
    max_interval: Seconds | None = None
    backoff: Annotated[float, Meta(ge=1, le=1000)] = 2
    timeout: Seconds | None = None
    max_attempts: Annotated[int, Meta(ge=1, lt=2**31)] | None = 3
    non_retryable: list[Name] = field(default_factory=list)


class Handler(Part, kw_only=True):
    """What happens once a call has failed for good."""

    then: Literal["fail", "default", "branch"] = "fail"
    default: Expression = ""
    error: Name = ""
    steps: list["Step"] = field(default_factory=list)


class Invocation(Base, kw_only=True):
    input: dict[Name, Expression] = field(default_factory=dict)
    mode: Literal["sequential", "async"] = "sequential"
    handle: Name = ""
    output: dict[Name, Expression] = field(default_factory=dict)
    on_error: Handler = field(default_factory=Handler)

    def branches(self) -> list[list["Step"]]:
        return [self.on_error.steps]


class Call(Invocation, kw_only=True, tag="call"):
    """Calls an activity. An `external` one is in another language, and is not looked up."""

    activity: Name = ""
    external: bool = False
    retry: Retry | None = None
    queue: Name = ""
    local: bool = False
    start_to_close: Seconds | None = None
    schedule_to_start: Seconds | None = None
    heartbeat: Seconds | None = None


class Child(Invocation, kw_only=True, tag="child"):
    """Runs another flow: by default, the version that is latest when this one is published."""

    flow: Name = ""
    version: Annotated[int, Meta(ge=1, lt=2**31)] | None = None


class Await(Base, kw_only=True, tag="await"):
    """Waits for async calls."""

    mode: Literal["one", "all", "any"] = "one"
    handles: list[Name] = field(default_factory=list)
    into: Name = ""


class Assign(Base, kw_only=True, tag="assign"):
    """Sets a variable."""

    variable: Name = ""
    value: Expression = ""


class If(Base, kw_only=True, tag="if"):
    condition: Expression = ""
    then: list["Step"] = field(default_factory=list)
    otherwise: list["Step"] = field(default_factory=list, name="else")

    def branches(self) -> list[list["Step"]]:
        return [self.then, self.otherwise]


class Block(Base, kw_only=True):
    steps: list["Step"] = field(default_factory=list)

    def branches(self) -> list[list["Step"]]:
        return [self.steps]


class ForEach(Block, kw_only=True, tag="forEach"):
    """Runs its steps for each item. `into` gets each pass's `collect`, in the items' order."""

    items: Expression = ""
    item: Name = "item"
    concurrency: Annotated[int, Meta(ge=1, le=1000)] = 1
    collect: Expression = ""
    into: Name = ""


class While(Block, kw_only=True, tag="while"):
    condition: Expression = ""


class Parallel(Base, kw_only=True, tag="parallel"):
    """Runs its lanes side by side. If one fails, the others are cancelled."""

    lanes: list[list["Step"]] = field(default_factory=list)

    def branches(self) -> list[list["Step"]]:
        return self.lanes


class Timer(Base, kw_only=True, tag="timer"):
    seconds: Expression = ""


class Signal(Base, kw_only=True, tag="signal"):
    """Waits for a signal. If `timeout` seconds pass first, it runs `onTimeout`."""

    signal: Name = ""
    into: Name = ""
    timeout: Expression = ""
    on_timeout: list["Step"] = field(default_factory=list)

    def branches(self) -> list[list["Step"]]:
        return [self.on_timeout]


class Try(Block, kw_only=True, tag="try"):
    """Runs `catch` if a step fails with one of `errors`, or with any error if none is listed."""

    errors: list[Name] = field(default_factory=list)
    error: Name = ""
    catch: list["Step"] = field(default_factory=list)

    def branches(self) -> list[list["Step"]]:
        return [self.steps, self.catch]


class Fail(Base, kw_only=True, tag="fail"):
    message: Expression = ""
    error_type: Name = ""


class Return(Base, kw_only=True, tag="return"):
    value: Expression = ""


Step: TypeAlias = (
    Call | Child | Await | Assign | If | ForEach | While | Parallel | Timer | Signal | Try
) | (Fail | Return)


class Input(Part, kw_only=True):
    """An input with a default is optional."""

    name: Name
    type: InputType = "any"
    description: Text = ""
    default: Any = UNSET


class Flow(Part, kw_only=True):
    """A Perdure flow."""

    schema: Text = field(default="", name="$schema")
    format: Literal[1]
    name: Name
    description: Text = ""
    inputs: Annotated[list[Input], Meta(max_length=100)] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)


def walk(steps: list[Step], *, commented: bool = True) -> Iterator[Step]:
    for step in steps:
        if commented or not step.comment:
            yield step
            for branch in step.branches():
                yield from walk(branch, commented=commented)


def workflow_type(name: str, version: int) -> str:
    """Each version is a workflow type of its own, so an open run cannot meet other code."""
    return f"{name}@{version}" if version else name


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(Flow)}
