"""A workflow's bug, raised in the test rather than left to block the run."""

import threading
from typing import Any

from temporalio.api.workflowservice.v1 import RespondWorkflowTaskFailedRequest

from perdure.core import failures
from perdure.core.errors import WrongState
from perdure.core.time import Instant
from perdure.sdk.client.connection import Connection
from perdure.testing.skipping import Skipping

_BLOCKED = "a workflow is blocked by a bug"


class Bugs:
    """A bug ends the waits that are open, or else the next one, or else the test."""

    def __init__(self, skipping: Skipping, are_raised: bool) -> None:
        self._engine = skipping.engine
        self._are_raised = are_raised
        self._latest: Exception | None = None
        self._is_unseen = False
        self._reported_at: dict[object, Instant] = {}
        self._lock = threading.Lock()

    def report(self, workflow: object, error: Exception) -> None:
        with self._lock:
            # A failed task is tried again at once, and that is no news.
            if self._are_raised and self._reported_at.get(workflow) != self._engine.now:
                self._reported_at[workflow] = self._engine.now
                self._latest, self._is_unseen = error, True
                self._engine.interrupt(WrongState(f"{_BLOCKED}: {error}"))

    def on_served_request(self, request: Any) -> None:
        """A worker in any language tells of a bug by failing its workflow task."""
        if isinstance(request, RespondWorkflowTaskFailedRequest):
            failure = request.failure
            text = f"{failures.headline(failure)}\n{failure.stack_trace}"
            self.report(request.task_token.rpartition(b".")[0], RuntimeError(text))
            self._is_unseen = False  # the test's own client may be one that cannot say so

    def behind(self, refusal: WrongState) -> Exception:
        if self._latest is None or not str(refusal).startswith(_BLOCKED):
            return refusal
        self._is_unseen = False
        return self._latest

    def raise_unseen(self) -> None:
        if self._is_unseen and self._latest is not None:
            self._is_unseen = False
            self._engine.withdraw()
            raise self._latest


class RaisingConnection(Connection):
    """Raises the workflow's own exception, with its traceback."""

    bugs: Bugs

    async def call(self, request: Any, patience: float | None = None, persist: bool = False) -> Any:
        try:
            return await super().call(request, patience, persist)
        except WrongState as error:
            refusal = error
        raise self.bugs.behind(refusal)
