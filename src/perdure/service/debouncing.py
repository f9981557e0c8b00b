"""Starts that wait until no other has come for a while, and then run with the last one's input.

The first makes a run with a start delay, and each later one gives that run its input and puts it
off. Once the delay is over, a call belongs to the next run, which begins after this one has closed.
"""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace
from temporalio.api.common.v1 import Header
from temporalio.api.workflowservice import v1 as api

from perdure.core import declaring, headers
from perdure.core.activity import rows
from perdure.core.activity.state import Activity
from perdure.core.debounce import Debounced
from perdure.core.errors import AlreadyExists, InvalidArgument
from perdure.core.time import MILLISECOND, SECOND, Span, read_span
from perdure.core.workflow import history, starting
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Workflow
from perdure.engine.batch import Batch
from perdure.engine.operations import Operation
from perdure.engine.timers import wakes
from perdure.service.activities import start as activity_start
from perdure.service.callers import is_native
from perdure.service.workflows import start as workflow_start

_SHORTEST_RECHECK = 50 * MILLISECOND
_LONGEST_RECHECK = 5 * SECOND


class _OfActivity:
    kind = "activity"

    def __init__(self, request: api.StartActivityExecutionRequest) -> None:
        self._start = start = activity_start.Start.of(request)
        self.id, self.type, self.delay = start.id, start.shape.type, start.shape.options.start_delay
        self.operation = start.operation

    def current(self, batch: Batch) -> Activity | None:
        return batch.latest(Activity, self._start.shape.namespace, self.id)

    def begin(self, batch: Batch, run_id: str) -> str:
        return self._start.apply(batch, run_id)[0].run_id

    def put_off(self, batch: Batch, run: Activity) -> bool:
        start, due_at = self._start, batch.now + self.delay
        if run.pickups or run.first_due_at() <= batch.now:
            return False
        if headers.DEBOUNCE not in Header.FromString(rows.input_of(batch, run).header).fields:
            return False
        assert start.declared is not None
        rows.drop_input(batch, run)
        later = run.next(
            batch.now,
            request_id=start.request_id,
            input=rows.keep_input(batch, run.key, start.input),
            options=replace(run.options, start_delay=due_at - run.created_at),
            due_at=due_at,
            counters=declaring.declare(batch, run.namespace, start.declared),
            costs=start.declared.costs,
        )
        batch.put(later)
        return True

    def reply(self, run_id: str) -> Any:
        return self._start.reply(run_id, True)


class _OfWorkflow:
    kind = "workflow"

    def __init__(self, request: api.StartWorkflowExecutionRequest) -> None:
        self._start, self._request = workflow_start.Start(request), request
        self.id, self.type = request.workflow_id, request.workflow_type.name
        self.delay: Span = read_span(request.workflow_start_delay, "start delay")
        self.operation = self._start.operation

    def current(self, batch: Batch) -> Workflow | None:
        return starting.current(batch, self._request.namespace, self.id)

    def begin(self, batch: Batch, run_id: str) -> str:
        return self._start.run(batch, run_id=run_id).run_id

    def put_off(self, batch: Batch, state: Workflow) -> bool:
        if not state.backing_off or state.first_run_id != state.run_id:
            return False
        if headers.DEBOUNCE not in history.start_of(batch, state).header.fields:
            return False
        starting.restate(
            run := Run(batch, state), self._request.input, self._request.header, self.delay
        )
        run.state.request_id = self._start.request_id
        run.save()
        return True

    def reply(self, run_id: str) -> Any:
        return api.StartWorkflowExecutionResponse(
            run_id=run_id, first_execution_run_id=run_id, started=True
        )


def _call_of(request: Any) -> Any:
    is_activity = isinstance(request, api.StartActivityExecutionRequest)
    return _OfActivity(request) if is_activity else _OfWorkflow(request)


def or_else(start: Callable[[Any], Operation]) -> Callable[[Any], Operation]:
    """The method that starts an execution, for debounced calls too."""
    return lambda request: (_debounce if headers.DEBOUNCE in request.header.fields else start)(
        request
    )


def _debounce(request: Any) -> Operation:
    call = _call_of(request)
    key = Debounced.key_of(call.kind, request.namespace, call.id)

    def step(batch: Batch) -> Any:
        waiting, current = batch.get(Debounced, key), call.current(batch)
        if current is not None and current.request_id == request.request_id:
            return call.reply(current.run_id)
        is_free = current is None or current.closed_at
        if not is_free and current.type != call.type:
            raise AlreadyExists(f"the id {call.id} is in use by a run of {current.type}")
        if waiting is None and is_free:
            return call.reply(call.begin(batch, ""))
        if waiting is None and call.put_off(batch, current):
            return call.reply(current.run_id)
        run_id, due_at = (
            waiting.run_id if waiting else starting.new_run_id(batch),
            batch.now + call.delay,
        )
        batch.put(Debounced(key, request.SerializeToString(), run_id, due_at, due_at))
        return call.reply(run_id)

    operation: Operation = call.operation(step)
    return operation


@wakes(Debounced)
def _wake(batch: Batch, waiting: Debounced) -> None:
    request: Any
    if waiting.key[2].startswith(_OfActivity.kind):
        request = api.StartActivityExecutionRequest.FromString(waiting.start)
        request.ClearField("start_delay")
    else:
        request = api.StartWorkflowExecutionRequest.FromString(waiting.start)
        request.ClearField("workflow_start_delay")
    native = is_native.set(True)  # its size was checked when it came
    try:
        call = _call_of(request)
    finally:
        is_native.reset(native)
    if (current := call.current(batch)) is not None and not current.closed_at:
        pause = min(max((batch.now - waiting.due_at) // 10, _SHORTEST_RECHECK), _LONGEST_RECHECK)
        batch.put(replace(waiting, check_at=batch.now + pause))
        return
    batch.remove(waiting)
    try:
        call.begin(batch, waiting.run_id)
    except InvalidArgument as refusal:  # as when its search attribute has been removed
        batch.errors.append(
            f"{call.type} (id {call.id}) was debounced, and cannot start: {refusal}"
        )
