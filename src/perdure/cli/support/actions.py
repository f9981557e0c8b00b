"""What operators do to activities and workflows: to some by id, or to all that a filter finds."""

import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from temporalio.api.enums.v1 import BatchOperationState
from temporalio.api.workflowservice import v1 as api

from perdure.cli.support import inputs, output, session
from perdure.cli.support.options import NO_OPTIONS, CallOptions, Common, Kind, Selection
from perdure.core.filter_text import bracketed
from perdure.flows import results
from perdure.protocol.by_hand import RunAgain
from perdure.protocol.flows import GetCatalogue
from perdure.protocol.insight import InspectActivity, RetryActivity
from perdure.protocol.resuming import ResumeAll
from perdure.sdk import (
    Fail,
    InvalidArgument,
    NotFound,
    Query,
    Signal,
    Status,
    SyncClient,
    SyncHandle,
    Update,
    WrongState,
)
from perdure.sdk.client.connection import unique_id

_DONE = {
    "cancel": "Asked to cancel",
    "delete": "Deleted",
    "edit": "Edited",
    "move": "Asked to move",
    "pause": "Paused",
    "reset": "Reset",
    "resume": "Resumed",
    "retry": "Retried",
    "run again": "Ran again",
    "signal": "Signalled",
    "terminate": "Terminated",
    "unpause": "Unpaused",
}
_HARMLESS = ("pause", "unpause", "retry")  # to those that are open
_OF_WORKFLOWS = {"cancel": "cancellation", "terminate": "termination", "delete": "deletion"}
_POLL_SECONDS = 0.1
_ONE_DONE = {"done": 1, "failed": 0}


class _Run(NamedTuple):
    """For a workflow's activity, `run_id` is the workflow's."""

    id: str
    run_id: str | None
    workflow: str | None
    is_closed: bool = False  # as far as a list has told


Act = Callable[[SyncHandle[Any]], object]
# Gives the request that starts a batch, from its id, its filter and its reason.
Order = Callable[[str, str, str], Any]


def _temporals(operation: dict[str, Any]) -> Order:
    return lambda job_id, filter, reason: api.StartBatchOperationRequest(
        job_id=job_id, visibility_query=filter, reason=reason, **operation
    )


@dataclass(frozen=True)
class Targets:
    common: Common
    kind: Kind
    ids: Sequence[str]
    chosen: Selection
    yes: bool = False
    run_id: str | None = None
    workflow: str | None = None

    def __post_init__(self) -> None:
        if bool(self.ids) == bool(inputs.filter_text(self.kind, self.chosen)):
            raise InvalidArgument("give either ids, or --filter, --status, --type or --queue")
        if self.run_id is not None and len(self.ids) != 1:
            raise InvalidArgument("--run-id goes with one id")
        if self.workflow is not None and not self.ids:
            raise InvalidArgument("--workflow goes with the ids of its activities")

    def stop(self, verb: str, reason: str) -> None:
        name = _OF_WORKFLOWS[verb] if self.kind == "workflow" else f"{verb}_activities"
        args = () if verb == "delete" else (reason,)
        self.each(
            verb,
            lambda handle: getattr(handle, verb)(*args),
            _temporals({f"{name}_operation": {}}),
            reason,
        )

    def each(self, verb: str, act: Act, operation: Order | None = None, reason: str = "") -> None:
        """A filter goes to the engine as a batch operation, if the action has one."""
        is_final = verb in ("terminate", "delete") or (verb, self.kind) == ("reset", "workflow")
        filter = self._filter_for(verb)
        with session.connect(self.common) as client:
            runs = [_Run(id, self.run_id, self.workflow) for id in self.ids]
            if filter and not operation:
                runs = self._latest_runs(client, filter)
            count = client.count(filter, kind=self.kind) if filter and operation else len(runs)
            is_harmless = verb in _HARMLESS and not any(run.is_closed for run in runs)
            if count and not self.yes and (is_final or (filter and not is_harmless)):
                which = f"{self._counted(count)} with {filter}" if filter else ", ".join(self.ids)
                output.confirm(f"{verb.capitalize()} {which}?")
            if count and filter and operation:
                done, failed = self._as_batch(client, verb, filter, operation, reason, count)
            else:
                done, failed = self._one_by_one(client, verb, runs, act)
        if self.common.json:
            output.print_json({"done": done, "failed": failed})
        elif not failed or count != 1:
            trouble = f"; {failed:,} failed" if failed else ""
            if (passed_over := count - done - failed) > 0:
                trouble += f"; it did not apply to {passed_over:,}"
            output.note(f"{_DONE[verb]} {self._counted(done)}{trouble}.")
        if failed:
            sys.exit(1)

    def _counted(self, count: int) -> str:
        plural = "activities" if self.kind == "activity" else "workflows"
        return f"{count:,} {self.kind if count == 1 else plural}"

    def _filter_for(self, verb: str) -> str:
        """The chosen filter, narrowed to those that the action is for."""
        filter = inputs.filter_text(self.kind, self.chosen)
        if not filter or verb == "delete" or (verb, self.kind) == ("reset", "workflow"):
            return filter
        if verb in ("resume", "run again"):
            # A bare --type must not wake what someone stopped on purpose.
            if "ExecutionStatus" in filter:
                return filter
            wanted = "ExecutionStatus IN ('Failed', 'TimedOut')"
        elif verb == "retry" and "ExecutionStatus" in filter:
            return filter
        elif verb == "retry" and ("CloseTime" in filter or "ErrorGroup" in filter):
            wanted = "ExecutionStatus IN ('Running', 'Paused', 'Failed', 'TimedOut')"
        elif self.chosen.status not in (None, "running", "paused"):
            raise InvalidArgument(
                f"cannot {verb} those that are {self.chosen.status}: they have ended"
            )
        else:
            wanted = "CloseTime IS NULL"
        return f"{bracketed(filter)} AND {wanted}"

    def _latest_runs(self, client: SyncClient, filter: str) -> list[_Run]:
        """An earlier run is left out, since acting on it would undo or repeat a later one."""
        with output.spinner("Finding them"):
            return [
                _Run(run.id, run.workflow.run_id, run.workflow.id)
                if run.workflow
                else _Run(run.id, run.run_id, None, bool(run.closed_at))
                for run in session.entries(client, self.kind, filter)
                if not run.closed_at
                or client.handle(run.id, kind=self.kind).describe().run_id == run.run_id
            ]

    def _one_by_one(
        self, client: SyncClient, verb: str, runs: list[_Run], act: Act
    ) -> tuple[int, int]:
        failed = 0
        with output.progress(verb.title(), len(runs)) as reach:
            for number, (id, run_id, workflow, _) in enumerate(runs, 1):
                try:
                    act(session.handle(client, self.kind, id, run_id, workflow))
                except (NotFound, WrongState) as refusal:
                    output.note(f"perdure: cannot {verb} {id}: {refusal}")
                    failed += 1
                reach(number)
        return len(runs) - failed, failed

    def _as_batch(
        self,
        client: SyncClient,
        verb: str,
        filter: str,
        operation: Order,
        reason: str,
        count: int,
    ) -> tuple[int, int]:
        job_id, reason = unique_id(), reason or f"perdure {self.kind} {verb}"
        order = operation(job_id, filter, reason)
        if isinstance(order, api.StartBatchOperationRequest):
            fields = getattr(order, order.WhichOneof("operation") or "")
            if hasattr(fields, "identity"):
                fields.identity = session.identity(client)
        try:
            session.call(client, order)
            with output.progress(verb.title(), count) as reach:
                while True:
                    job = session.call(client, api.DescribeBatchOperationRequest(job_id=job_id))
                    reach(job.complete_operation_count + job.failure_operation_count)
                    if job.HasField("close_time"):
                        break
                    time.sleep(_POLL_SECONDS)
        except KeyboardInterrupt:
            with suppress(NotFound):
                session.call(client, api.StopBatchOperationRequest(job_id=job_id, reason="Ctrl-C"))
            output.note("Stopped. What was done stays done.")
            raise
        if job.state == BatchOperationState.BATCH_OPERATION_STATE_FAILED:
            raise WrongState(f"the batch was stopped after {job.complete_operation_count:,}")
        return job.complete_operation_count, job.failure_operation_count


def edit(targets: Targets, options: CallOptions, queue: str | None) -> None:
    if options == NO_OPTIONS and queue is None:
        raise InvalidArgument("give an option to change, such as --max-attempts or --move-to")
    inputs.call_options("activity", options)  # so that a bad one is refused before any question

    def act(handle: SyncHandle[Any]) -> None:
        changes = inputs.call_options("activity", options, handle.describe().retry)
        if queue is not None:
            changes["queue"] = queue
        handle.update_options(**changes)

    targets.each("edit", act)


def retry(targets: Targets) -> None:
    def act(handle: SyncHandle[Any]) -> None:
        workflow = owner.id if (owner := handle._async._owner) else ""
        now = None if workflow else handle.describe()
        if now is None or not now.closed_at:
            address = targets.common.namespace, handle.id, handle.run_id or "", workflow
            session.call(handle, RetryActivity(*address, unique_id()))
        elif now.status is Status.COMPLETED:
            raise WrongState("it has completed; to repeat it, use run-again")
        else:
            handle.resume()

    targets.each("retry", act)


def resume(targets: Targets, per_second: float, force: bool = False) -> None:
    def order(job_id: str, filter: str, reason: str) -> ResumeAll:
        return ResumeAll("", job_id, targets.kind, filter, per_second, reason, force)

    targets.each("resume", lambda handle: handle.resume(force=force), order)


def run_again(targets: Targets) -> None:
    targets.each("run again", lambda handle: _run_again(targets, handle))


def _run_again(targets: Targets, handle: SyncHandle[Any]) -> None:
    address = targets.common.namespace, targets.kind, handle.id, handle.run_id or ""
    session.call(handle, RunAgain(*address, request_id=unique_id()))


def signal(targets: Targets, name: str, value: Any) -> None:
    message = Signal[Any](name)
    operation = {"signal_operation": {"signal": name, "input": message._encode(value)}}
    targets.each("signal", lambda handle: handle.signal(message, value), _temporals(operation))


def query(common: Common, id: str, run_id: str | None, name: str, args: list[Any]) -> None:
    with session.connect(common, "wait") as client, output.spinner("Waiting for a worker"):
        answer = client.handle(id, run_id=run_id, kind="workflow").query(Query[Any](name), *args)
    output.print_json(answer)


def update(common: Common, id: str, name: str, value: Any) -> None:
    with session.connect(common) as client, output.spinner("Waiting for a worker"):
        answer = client.handle(id, kind="workflow").update(Update[Any, Any](name), value)
    output.print_json(answer)


def complete(common: Common, id: str, workflow: str | None, result: Any) -> None:
    with session.connect(common) as client:
        inspect = InspectActivity(common.namespace, id, workflow_id=workflow or "")
        info = session.call(client, inspect).description.info
        known = session.call(client, GetCatalogue(common.namespace)).activities
        results.check(known, info.activity_type.name, info.task_queue, result)
        client.completion(id=id, workflow_id=workflow).complete(result)
    output.done(common.json, f"Completed {id}.", _ONE_DONE)


def fail(common: Common, id: str, workflow: str | None, message: str, retry: bool) -> None:
    with session.connect(common) as client:
        client.completion(id=id, workflow_id=workflow).fail(Fail(message, retry=retry))
    output.done(common.json, f"Failed the attempt of {id}.", _ONE_DONE)
