"""Functions that can be called durably: `@activity`, `@workflow`, and `remote` ones."""

import functools
import inspect
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from typing import (
    Any,
    ClassVar,
    Concatenate,
    Generic,
    Literal,
    NoReturn,
    ParamSpec,
    Protocol,
    Self,
    TypeAlias,
    TypedDict,
    TypeVar,
    Unpack,
    overload,
)

from temporalio.api.common.v1 import Payloads

from perdure.core import limits
from perdure.core.errors import InvalidArgument
from perdure.protocol.messages import Kind
from perdure.sdk import activity_context
from perdure.sdk.definitions import call_headers, limit, options
from perdure.sdk.definitions.messages import SignalDefinition
from perdure.sdk.definitions.options import ActivityOptions, WorkflowOptions
from perdure.sdk.definitions.origins import Origin
from perdure.sdk.definitions.signature import Signature
from perdure.sdk.durations import Duration
from perdure.sdk.event_loop import loop

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
T = TypeVar("T")
Direct = TypeVar("Direct")
_MOST_WRAPPERS = 20
Names: TypeAlias = Sequence[str] | None


class Function(Generic[P, R]):
    """A name, a signature and options: all that a caller needs."""

    kind: ClassVar[Kind] = "activity"

    # None if it has an explicit name, which then stands for any function that has it too.
    origin: Origin | None = None
    _handler_start: bytes | None = None

    def __init__(self, signature: Signature, given: Mapping[str, Any]) -> None:
        self.signature = signature
        self.given = given
        self.name: str = given["name"]
        self.scheduling = options.to_options(given)
        limit.check(given)
        _check_handler(given)
        signature.places_of("replay_ignores", given.get("replay_ignores", ()))

    def options(self, **changes: Unpack[ActivityOptions]) -> Self:
        """The same function with other options."""
        options.check(changes, ActivityOptions.__annotations__)
        return self._with(changes)

    def _with(self, changes: Mapping[str, Any]) -> Self:
        changed = self._copy()
        changed.given = {**self.given, **changes}
        changed.name = changed.given["name"]
        if "name" in changes:
            changed.origin = None
        if "debounce" in changes or not changes.keys().isdisjoint(options.MASK_PATHS):
            changed.scheduling = options.to_options(changed.given)
        if "limit" in changed.given:
            limit.check(changed.given)
        if "on_failure" in changed.given:
            _check_handler(changed.given)
        if "replay_ignores" in changes:
            self.signature.places_of("replay_ignores", changes["replay_ignores"])
        return changed

    def origin_text(self) -> str:
        return self.origin.text if self.origin else ""

    def shared_header(self) -> bytes:
        given, handler = self.given, None
        if "on_failure" in given:
            handler = (
                given["on_failure"]._as_handler()
                if given["on_failure"]
                else call_headers.NO_HANDLER
            )
        return call_headers.shared(self.origin_text(), handler, given.get("debounce") is not None)

    def _as_handler(self) -> bytes:
        """Made at first use, since an origin depends on what its module defines later."""
        if self._handler_start is None:
            if not self.signature.takes_one():
                raise TypeError(
                    f"{self.name}() is a failure handler, so it takes one perdure.Failure"
                )
            about = self.kind, self.given, self.scheduling, self.shared_header()
            self._handler_start = call_headers.handler(*about)
        return self._handler_start

    def add_limits(self, message: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """To the header of a call or a start request."""
        if self.given.get("limit"):
            message.header.MergeFromString(
                limit.header(self.given, *self.signature.with_defaults(args, kwargs))
            )

    def _copy(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, _handler_start=None)
        return twin

    def __repr__(self) -> str:
        return f"<{type(self).__name__.lower()} {self.name}>"


def _check_handler(given: Mapping[str, Any]) -> None:
    if handler := given.get("on_failure"):
        call_headers.check_handler(handler.given)
        if given.get("local"):
            raise InvalidArgument(
                "a local activity cannot have on_failure; catch its error instead"
            )


class Activity(Function[P, R], Generic[P, R, Direct]):
    """`Direct` is what a direct call returns: the result, or a coroutine of it."""

    def __init__(self, function: Callable[..., Any], given: ActivityOptions) -> None:
        is_wrapped = isinstance(function, Function | staticmethod | classmethod)
        if is_wrapped or not (callable(function) and hasattr(function, "__name__")):
            raise TypeError(
                f"@activity goes directly on a function or method, not on {function!r}. "
                "Options are keywords, as in @activity(name=...)."
            )
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"{function.__name__}() is a generator; an activity returns one value")
        name = given.get("name") or function.__name__
        super().__init__(Signature(name, function), {**given, "name": name})
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.origin = None if given.get("name") else Origin(function)
        self.is_async = inspect.iscoroutinefunction(function)
        self.needs_instance = self._is_method = False

    def __set_name__(self, owner: type, name: str) -> None:
        # False for a plain activity that a class merely keeps in an attribute.
        is_defined_here = self.function.__qualname__ == f"{owner.__qualname__}.{name}"
        if is_defined_here and not self._is_method:
            self.needs_instance = self._is_method = True
            self.signature.drop_self()

    def __get__(
        self: "Activity[Concatenate[Any, Q], R, Direct]",
        instance: object,
        owner: type | None = None,
    ) -> "Activity[Q, R, Direct]":
        bound: Any = self
        if instance is not None and self.needs_instance:
            bound = self._copy()
            bound.function, bound.needs_instance = self.function.__get__(instance), False
        return bound  # type: ignore[no-any-return]

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Direct:
        """Run here and now, not durably, as a unit test does."""
        if (workflow_loop := loop.running()) is not None:
            advice = (
                f"It would run again on every replay; write: await perdure.run({self.name}, ...)"
            )
            workflow_loop.refuse(f"{self.name}() was called directly", advice)
        call = functools.partial(self.function, *args, **kwargs)
        direct: Direct = activity_context.call_directly(call, self.name, self.scheduling)
        return direct


class Workflow(Function[P, R]):
    """`function` is None for one that lives elsewhere."""

    kind = "workflow"

    def __init__(
        self, signature: Signature, given: Mapping[str, Any], function: Callable[..., Any] | None
    ) -> None:
        super().__init__(signature, given)
        options.workflow_fields(given)
        self.function = function

    def options(self, **changes: Unpack[WorkflowOptions]) -> Self:  # type: ignore[override]
        """The same workflow with other options."""
        options.check(changes, WorkflowOptions.__annotations__)
        return self._with(changes)

    @overload
    def with_signal(self, signal: SignalDefinition[None], /) -> Self: ...
    @overload
    def with_signal(self, signal: SignalDefinition[T], value: T, /) -> Self: ...
    def with_signal(self, signal: SignalDefinition[Any], value: Any = None, /) -> Self:
        """Starting this signals the id's open run, first starting one if there is none."""
        return self._with(
            {"signal": (SignalDefinition._checked(signal).name, signal._encode(value))}
        )

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise _called_directly(self.name, "a workflow")


def _called_directly(name: str, what: str) -> TypeError:
    caller = "client" if loop.running() is None else "perdure"
    return TypeError(
        f"{name} is {what}, which cannot be called directly. Write: await {caller}.run({name}, ...)"
    )


class OperationOptions(TypedDict, total=False):
    schedule_to_close: Duration | None
    schedule_to_start: Duration | None
    start_to_close: Duration | None
    on_cancel: options.OnCancel
    summary: str


class Operation(Function[P, R]):
    """One of a Nexus service. By default it is tried until it is answered, however long."""

    def options(self, **changes: Unpack[OperationOptions]) -> Self:  # type: ignore[override]
        """The same operation with other options."""
        options.check(changes, OperationOptions.__annotations__)
        return self._with(changes)

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise _called_directly(self.name, "a Nexus operation")

    def fill(self, message: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Payloads:
        """A command or a request. Gives the input."""
        if kwargs or len(args) > 1:
            raise TypeError(
                f"{self.name} is a Nexus operation, which takes one argument, by position"
            )
        self.signature.encode(input := Payloads(), args or (None,), {})
        message.input.CopyFrom(input.payloads[0])
        limits.check_size(f"the input of {self.name}", message.input.ByteSize())
        message.endpoint, message.service = self.given["endpoint"], self.given["service"]
        message.operation = self.name
        for name in ("schedule_to_close", "schedule_to_start", "start_to_close"):
            if self.given.get(name) is not None:
                getattr(message, f"{name}_timeout").FromMicroseconds(getattr(self.scheduling, name))
        return input


class Bundle:
    """Stands for several functions. A worker finds it in a module, as it does them."""

    def functions(self) -> Iterable[Function[..., Any]]:
        raise NotImplementedError


class _WorkflowDecorator(Protocol):
    def __call__(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> Workflow[P, R]: ...


@overload
def workflow(
    function: Callable[P, Coroutine[Any, Any, R]], /, **given: Unpack[WorkflowOptions]
) -> Workflow[P, R]: ...
@overload
def workflow(**given: Unpack[WorkflowOptions]) -> _WorkflowDecorator: ...
def workflow(function: Callable[..., Any] | None = None, /, **given: Any) -> Any:
    """Make an async function a workflow. By default it has no time limit, and one attempt."""
    options.check(given, WorkflowOptions.__annotations__)
    if function is None:
        return functools.partial(workflow, **given)
    if not (inspect.iscoroutinefunction(function) and hasattr(function, "__name__")):
        raise TypeError(
            f"@workflow goes directly on an `async def` function, not on {function!r}. "
            "Options are keywords, as in @workflow(name=...)."
        )
    name = given.get("name") or function.__name__
    defined: Any = Workflow(Signature(name, function), {**given, "name": name}, function)
    defined.origin = None if given.get("name") else Origin(function)
    return functools.update_wrapper(defined, function, updated=())


class _Decorator(Protocol):
    @overload
    def __call__(
        self, function: Callable[P, Coroutine[Any, Any, R]], /
    ) -> Activity[P, R, Coroutine[Any, Any, R]]: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> Activity[P, R, R]: ...


@overload
def activity(
    function: Callable[P, Coroutine[Any, Any, R]], /, **given: Unpack[ActivityOptions]
) -> Activity[P, R, Coroutine[Any, Any, R]]: ...
@overload
def activity(
    function: Callable[P, R], /, **given: Unpack[ActivityOptions]
) -> Activity[P, R, R]: ...
@overload
def activity(**given: Unpack[ActivityOptions]) -> _Decorator: ...
def activity(function: Callable[..., Any] | None = None, /, **given: Any) -> Any:
    """Make a function an activity. By default it gets ten attempts of up to ten minutes."""
    options.check(given, ActivityOptions.__annotations__)
    if function is None:
        return functools.partial(activity, **given)
    return Activity(function, ActivityOptions(**given))  # type: ignore[typeddict-item]


@overload
def remote(
    name: str, returns: type[R], *, kind: Literal["workflow"], parameters: Names = None
) -> Workflow[..., R]: ...
@overload
def remote(
    name: str, returns: Any = Any, *, kind: Literal["workflow"], parameters: Names = None
) -> Workflow[..., Any]: ...
@overload
def remote(name: str, returns: type[R], *, endpoint: str, service: str) -> Operation[..., R]: ...
@overload
def remote(
    name: str, returns: Any = Any, *, endpoint: str, service: str
) -> Operation[..., Any]: ...
@overload
def remote(name: str, returns: type[R], *, parameters: Names = None) -> Function[..., R]: ...
@overload
def remote(name: str, returns: Any = Any, *, parameters: Names = None) -> Function[..., Any]: ...
def remote(
    name: str,
    returns: Any = Any,
    *,
    kind: Kind = "activity",
    parameters: Names = None,
    endpoint: str | None = None,
    service: str | None = None,
) -> Function[..., Any]:
    """A function of another program, in any language.

    Its arguments go by position, and by name too if `parameters` names them. With `endpoint`
    and `service`, it is a Nexus operation.
    """
    options.check({"name": name, "kind": kind}, ["name", "kind"])
    signature = Signature.remote(name, parameters, returns)
    if endpoint is not None or service is not None:
        if kind != "activity" or parameters is not None:
            raise TypeError("a Nexus operation has no kind, and no names for its one argument")
        where = {"endpoint": endpoint or "", "service": service or ""}
        return Operation(
            signature, {"name": name} | {k: limits.check_name(k, v) for k, v in where.items()}
        )
    if kind == "workflow":
        return Workflow(signature, {"name": name}, None)
    return Function(signature, {"name": name})


def wrapped_function(value: object) -> Function[..., Any] | None:
    """The durable function that another decorator has wrapped, if it has."""
    for _ in range(_MOST_WRAPPERS):
        if (value := inspect.getattr_static(value, "__wrapped__", None)) is None:
            return None
        if isinstance(value, Function):
            return value
    return None


def decorator_advice(wrapped: Function[..., Any]) -> str:
    return (
        f"a decorator stands above @{wrapped.kind} on {wrapped.name}, and a worker would not run "
        f"it. Put @{wrapped.kind} first, and the decorator beneath it."
    )


def check_function(function: object, verb: str) -> None:
    if isinstance(function, Function):
        return
    if isinstance(function, str):
        advice = f"write {verb}(perdure.remote({function!r}), ...)"
    elif inspect.iscoroutine(function):
        function.close()
        advice = f"write {verb}(f, x), not {verb}(f(x))"
    elif wrapped := wrapped_function(function):
        advice = decorator_advice(wrapped)
    elif callable(function):
        advice = f"put @perdure.activity on {getattr(function, '__name__', function)}"
    else:
        advice = f"got {function!r:.100}; write {verb}(f, x), not {verb}(f(x))"
    raise TypeError(f"{verb}() takes a durable function: {advice}")
