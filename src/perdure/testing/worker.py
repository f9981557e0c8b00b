"""A worker that can crash, and whose workflows' bugs reach the test."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from types import TracebackType
from typing import Any, Self

from temporalio.api.workflowservice import v1 as api

from perdure import sdk
from perdure.core.errors import NotFound
from perdure.protocol.workflows import Advance
from perdure.sdk.client import background
from perdure.sdk.definitions.carrying import Carry
from perdure.sdk.worker import catalogue
from perdure.testing.bugs import Bugs
from perdure.testing.lines import Callers, Line
from perdure.testing.replacing import replaced
from perdure.testing.skipping import Skipping

Replacements = Mapping[sdk.Function[..., Any], Callable[..., Any]]
_ANSWERS = (
    api.RespondWorkflowTaskFailedRequest,
    api.RespondQueryTaskCompletedRequest,
)


class Worker(sdk.Worker):
    """Made by `Environment.worker`. Use it with `async with`, or with `with` in a plain test."""

    def __init__(
        self,
        skipping: Skipping,
        callers: Callers,
        bugs: Bugs,
        carry: Carry,
        functions: Iterable[object],
        replace: Replacements,
        options: dict[str, Any],
    ) -> None:
        self._engine = skipping.engine
        self._bugs = bugs
        self._line = Line(skipping, callers, self._on_request)
        self._is_running = False
        # A breakpoint in a workflow must not count as a stuck one.
        usual: dict[str, Any] = {"grace": 0, "stuck_after": None, "on_bug": bugs.report}
        client = sdk.Client(self._line, carry=carry.variables.values())
        super().__init__(client, _with(functions, replace), **usual | options)

    async def __aenter__(self) -> Self:
        self._line.is_cut = False
        await super().__aenter__()
        self._is_running = True
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        await self._stop()
        if error is None:
            self._bugs.raise_unseen()

    def __enter__(self) -> Self:
        return background.wait_for(self.__aenter__())

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        background.wait_for(self.__aexit__(kind, error, None))

    async def crash(self) -> None:
        """As if its process were killed: the engine hears nothing more, and its lease lapses."""
        if not self._is_running:
            raise RuntimeError("only a running worker can crash; call this inside its block")
        await self._store_heartbeats()
        self._line.cut()
        self._engine.lose_worker(self._lease.key)
        self._grace = 0
        await self._stop()

    def crash_sync(self) -> None:
        background.wait_for(self.crash())

    async def _stop(self) -> None:
        if self._is_running:
            self._is_running = False
            await super().__aexit__(None, None, None)

    async def _store_heartbeats(self) -> None:
        """A real crash can lose the last second's, which would make a test depend on timing."""
        for token, attempt in list(self._lease.held.items()):
            if (details := getattr(attempt, "_reported", None)) is not None:
                request = api.RecordActivityTaskHeartbeatRequest(
                    namespace=self._connection.namespace, task_token=token, details=details
                )
                with suppress(NotFound):
                    await self._connection.call(request)

    def _on_request(self, request: Any) -> None:
        if self._line.is_cut and isinstance(request, _ANSWERS):
            self._engine.lose_task(request.task_token)
        elif self._line.is_cut and isinstance(request, Advance) and request.token:
            self._engine.lose_task(request.token)


def _with(functions: Iterable[object], replace: Replacements) -> list[object]:
    stand_ins = [replaced(original, substitute) for original, substitute in replace.items()]
    if stand_ins and not functions:
        return [*stand_ins]
    activities, workflows = catalogue.read(functions)
    for stand_in in stand_ins:
        for queue, known in activities.items():
            if stand_in.name in known:
                known[stand_in.name] = stand_in.options(queue=queue)
    groups: list[Mapping[str, object]] = [*activities.values(), *workflows.values()]
    return [*(function for group in groups for function in group.values()), *stand_ins]
