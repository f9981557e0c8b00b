"""An agent's calls to models and tools, as activities."""

import asyncio
import hashlib
import re
import time
import weakref
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias, TypedDict

import perdure
from perdure.contrib.agents import approving, credentials, dependencies, transcript

_EVERY_TOOL = "*"
_CHARACTERS_IN_A_TOKEN = 4
_TOKENS_IN_A_FILE = 1500
_FILE = re.compile(r'(?<=[",])[\w+/=-]{2000,}', re.ASCII)  # in base64
_LONGEST_RETRY_AFTER = 24 * 3600
_WORTH_RETRYING = (408, 409, 429)  # of the statuses below 500

# How many tools have given a result in each run, which has an event loop of its own.
_results = weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, int]()

# Given the request and the dependencies, on a worker.
Body: TypeAlias = Callable[[Any, Any], Awaitable[Any]]


class Options(TypedDict, total=False):
    name: str
    queue: str
    token_limit: perdure.Limit
    model: Mapping[str, Any]
    tools: Mapping[str, Mapping[str, Any]]
    shared: Mapping[str, Any]
    in_workflow: Sequence[str]
    stream: bool


class Outcome(NamedTuple):
    result: Any
    seconds: float
    source: str  # as the step's chunks have it


class Steps:
    """Those of one wrapped agent."""

    def __init__(self, agent: str | None, options: Options) -> None:
        if unknown := sorted(options.keys() - Options.__annotations__):
            known = ", ".join(Options.__annotations__)
            raise TypeError(f"durable() has no option {unknown[0]!r}; it takes {known}")
        if not (name := options.get("name") or agent):
            raise perdure.InvalidArgument(
                "an agent's steps are named after it: give the agent a name, or durable() a name="
            )
        self.name, self.options = name, options
        self.streams = options.get("stream", True)
        self.shared = options.get("shared", {})
        self.in_workflow = options.get("in_workflow", ())
        if isinstance(self.in_workflow, str):
            raise TypeError(f"in_workflow takes a list of names, as in [{self.in_workflow!r}]")
        self._bodies: dict[str, Body] = {}
        self.activities: dict[str, perdure.Activity[..., Any, Any]] = {}
        limit = options.get("token_limit")
        if limit is not None and not (isinstance(limit, perdure.Limit) and limit.rate):
            raise TypeError(f"token_limit takes a perdure.Limit with a rate, not {limit!r}")
        self._token_limit = limit and replace(limit, name=limit.name or f"{name}.tokens")

    def functions(self) -> list[perdure.Function[..., Any]]:
        return list(self.activities.values())

    def check_tools(self, names: Iterable[str], more_at_run_time: bool) -> None:
        """A mistyped name would leave a tool without its options."""
        known = {*names}
        given = [] if more_at_run_time else [*self.options.get("tools", ())]
        for name in (*given, *self.in_workflow):
            if name not in known and name != _EVERY_TOOL:
                raise perdure.InvalidArgument(
                    f"{self.name} has no tool {name!r}; it has {', '.join(sorted(known)) or 'none'}"
                )
        for options in (self.options.get("model", {}), *self.options.get("tools", {}).values()):
            _check_options(options)

    def define(self, name: str, body: Body) -> None:
        self._bodies[name] = body
        if name in self.activities:
            return

        async def step(call: dict[str, Any], request: Any, deps: dict[str, Any]) -> dict[str, Any]:
            began, own = time.monotonic(), dependencies.unpack(deps, self.shared)
            try:
                result = await self._bodies[name](request, own)
            except Exception as error:
                if masked := credentials.without_keys(error, self.shared.values()):
                    raise masked from None
                raise
            return {
                "result": result,
                "seconds": round(time.monotonic() - began, 3),
                "source": f"{perdure.context().info.type}:{perdure.context().info.id}",
                "changes": dependencies.changes(deps, own),
            }

        # A request has the time, and instructions that a deploy may edit. `call` tells steps apart.
        self.activities[name] = perdure.activity(
            step,
            name=f"{self.name}.{name}",
            queue=self.options.get("queue", "default"),
            replay_ignores=["request", "deps"],
        )

    async def call_model(
        self, name: str, prompt: str, request: Any, text: str, deps: Any
    ) -> Outcome:
        options = dict(self.options.get("model", {}))
        if limit := self._token_limit:
            # An estimate, which must not be refused for being more than the true count.
            cost = min(_estimate(text), limit.rate or 0)
            counted = replace(limit, cost=lambda *_, **__: cost)
            options["limit"] = [*_limits(options), counted]
        digest = hashlib.sha256(prompt.encode(errors="replace")).hexdigest()[:16]
        # After a resume, a tool that had failed may have a result, which the old answer lacks.
        call = {"prompt": digest, "results": _results.get(asyncio.get_running_loop(), 0)}
        return await self.call(name, call, request, deps, options)

    async def call_tool(self, name: str, tool: str, id: str, request: Any, deps: Any) -> Outcome:
        each = self.options.get("tools", {})
        options = {"summary": tool[:100], **each.get(_EVERY_TOOL, {}), **each.get(tool, {})}
        outcome = await self.call(name, {"tool": tool, "id": id}, request, deps, options)
        loop = asyncio.get_running_loop()
        _results[loop] = _results.get(loop, 0) + 1
        return outcome

    async def call(
        self, name: str, call: dict[str, Any], request: Any, deps: Any, options: Mapping[str, Any]
    ) -> Outcome:
        if limits := _limits(options):
            options = {**options, "limit": [_keyed(limit, deps) for limit in limits]}
        step = self.activities[name].options(**options)
        try:
            done = await perdure.run(step, call, request, dependencies.pack(deps, self.shared))
        except perdure.BadValue as error:
            if "argument 'deps'" in str(error):
                error.add_note("Keep clients on the workers with durable(agent, shared={...}).")
            raise
        if done["changes"]:
            before, after = done["changes"]
            dependencies.apply(deps, before, after, "deps")
        return Outcome(done["result"], done["seconds"], done["source"])

    def spend(self, tokens: int | None) -> None:
        """Where the provider gives no count, the estimate stands."""
        if tokens is not None and self._token_limit:
            perdure.context().spend(tokens, limit=self._token_limit.name)


def _estimate(request: str) -> int:
    text, files = _FILE.subn("", request)
    return len(text) // _CHARACTERS_IN_A_TOKEN + files * _TOKENS_IN_A_FILE


def _check_options(options: Mapping[str, Any]) -> None:
    for name in ("name", "queue", "id", "executor", "local", "replay_ignores"):
        if name in options:
            raise TypeError(f"{name} cannot be given to one of an agent's steps")
    perdure.remote("step").options(**options)


def _limits(options: Mapping[str, Any]) -> list[perdure.Limit]:
    given = options.get("limit") or []
    return [given] if isinstance(given, perdure.Limit) else list(given)


def _keyed(limit: perdure.Limit, deps: Any) -> perdure.Limit:
    """To the user, a limit's key is a function of the dependencies."""
    if limit.key is None:
        return limit
    key = limit.key(deps)
    return replace(limit, key=lambda *_, **__: key)


def begin_run(*outcomes: type[Exception]) -> None:
    perdure.fail_on(*outcomes)
    approving.open_desk()


def begin_answer() -> None:
    """A reader sees the attempt rise, and drops the broken answer, even if this one has no text."""
    if perdure.context().info.attempt > 1:
        transcript.tokens.write("")


def broken_answer() -> ConnectionError:
    """A proxy can end a stream early as if all were well, and the frameworks take what came."""
    return ConnectionError(
        "the model's answer ended with no count of its tokens, so it may be incomplete. "
        "If this provider never sends one, use durable(agent, stream=False)."
    )


def model_failure(
    error: Exception,
    status: int | None,
    retry_after: float | None,
    *,
    is_final: bool = False,
    details: Any = None,
) -> perdure.Fail:
    """Raise it `from None`, since the original may quote a key."""
    is_refused = status is not None and 400 <= status < 500 and status not in _WORTH_RETRYING
    retry = not (is_final or is_refused)
    is_told = retry and retry_after is not None and retry_after > 0
    wait = min(retry_after or 0, _LONGEST_RETRY_AFTER) if is_told else None
    return perdure.Fail(
        credentials.masked(str(error), error),
        type=type(error).__name__.lstrip("_"),
        retry=retry,
        retry_after=wait,
        hold_limit=status == 429 and wait is not None,
        details=details,
    )
