"""A native worker's calls for workflows: poll, read events, and advance."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from temporalio.api.history.v1 import History
from temporalio.api.query.v1 import WorkflowQuery

from perdure.core import ids, limits
from perdure.core.activity.state import Activity
from perdure.core.errors import InvalidArgument, NotFound, WrongState
from perdure.core.record import Record
from perdure.core.workflow import advance, compact, completion, history, outside, queries, updates
from perdure.core.workflow.commands import BadCommand
from perdure.core.workflow.compact import ActivityScheduled, Event
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Query, Workflow
from perdure.engine import Batch, Operation
from perdure.protocol import workflows
from perdure.protocol.workflows import WorkflowTask
from perdure.service.workflows import tasks as workflow_tasks

_PAGE_EVENTS = 2000
_ECHOED_BYTES = 256


def poll_workflows(request: workflows.PollWorkflows) -> Operation:
    if request.most < 1:
        raise InvalidArgument("a poll must ask for at least one task")
    return workflow_tasks.poll(request, request.queue, request.instance, request.most, _deliver)


def _deliver(batch: Batch, started: list[Record]) -> workflows.WorkflowTasks:
    tasks = []
    for record in started:
        if isinstance(record, Workflow):
            assert record.task is not None
            tasks.append(_task(batch, record, is_cached=bool(record.task.sticky)))
        elif isinstance(record, Query) and (workflow := batch.get(Workflow, record.workflow)):
            task = blank_task(workflow, record.token, workflow.next_event_id - 1)
            task.query = WorkflowQuery.FromString(record.query)
            tasks.append(task)
    return workflows.WorkflowTasks(tasks)


def blank_task(workflow: Workflow, token: bytes, last_id: int) -> WorkflowTask:
    names = workflow.id, workflow.run_id, workflow.type
    task = WorkflowTask(token, *names, workflow.previous_started_id, last_id, [])
    task.build = workflow.build
    if not workflow.reset_request_id:  # otherwise its record lacks those from before the reset
        task.dropped = [id for one in workflow.dropped for id in one.event_ids]
    return task


def _task(batch: Batch, workflow: Workflow, is_cached: bool, held: Any = ()) -> WorkflowTask:
    """`held` names the updates that the worker has already."""
    started = workflow.task
    assert started is not None
    token = ids.task_token(workflow.run_id, workflow.pickups, "w")
    task = blank_task(workflow, token, started.started_id)
    from_id = workflow.previous_started_id + 1 if is_cached else 1
    task.events = history.page(batch, workflow, from_id, from_id + _PAGE_EVENTS, inputs=False)
    if started.unstored:
        task.events += map(compact.from_proto, History.FromString(started.unstored).events)
    for query in queries.sent(batch, workflow):
        task.queries[str(query.key)] = WorkflowQuery.FromString(query.query)
    if workflow.updates:
        messages = updates.messages(batch, workflow, started.started_id)
        task.messages = [sent for sent in messages if sent.protocol_instance_id not in held]
    return task


def get_events(request: workflows.GetEvents) -> Operation:
    key, from_id = _key_of(request.run_id), max(request.from_id, 1)

    def step(batch: Batch) -> workflows.Events:
        until_id = max(min(request.until_id, from_id + _PAGE_EVENTS), from_id)
        found = _find(batch, request, key)
        return workflows.Events(
            history.page(batch, found, from_id, until_id, inputs=request.with_inputs)
        )

    return Operation(step, (Workflow, key), ends_work=True)


def _key_of(run_id: str) -> int:
    if not ids.check_run_id(run_id):
        raise InvalidArgument("a run id is required")
    return ids.key_of(run_id)


def _find(batch: Batch, request: workflows.GetEvents | workflows.Advance, key: int) -> Workflow:
    found = batch.get(Workflow, key)
    if found is None or found.run_id != request.run_id or found.namespace != request.namespace:
        raise NotFound(f"workflow not found for run ID: {request.run_id}")
    return found


def advance_workflow(request: workflows.Advance) -> Operation:
    key, most_bytes = _key_of(request.run_id), limits.LARGE_PAYLOAD_BYTES
    size, results = workflow_tasks.check(request.completion), []
    for one in request.results:
        result = one.result.SerializeToString()
        limits.check_size("the activity's result", len(result), most_bytes)
        size += len(result)
        results.append((*ids.read_task_token(one.token), result))
    if bool(results) == bool(request.token):
        raise InvalidArgument("an advance either answers a task, or has results")
    pickup = ids.read_task_token(request.token, b"w")[1] if request.token else 0
    step = _Advance(request, key, pickup, results, most_bytes)
    target = (Activity, ids.key_of(results[0][0])) if results else (Workflow, key)
    return Operation(step, target, size, ends_work=True)


class _Advance(Struct, gc=False):
    request: workflows.Advance
    key: int
    pickup: int
    results: list[tuple[str, int, bytes]]  # each activity's run id, pickup and result
    most_bytes: int

    def __call__(self, batch: Batch) -> Any:
        request, given = self.request, self.request.completion
        workflow = _find(batch, request, self.key)
        if self.pickup:
            outcome = workflow_tasks.complete(batch, workflow, self.pickup, given, self.most_bytes)
            if isinstance(outcome, Exception):
                return outcome
            run, completed = outcome
        else:
            run, suggested_events = Run(batch, workflow), batch.settings.suggest_continue_at
            task = advance.start_task(
                run,
                request.last_id,
                self._ended(batch),
                given.identity,
                given.build,
                request.told,
                suggested_events,
            )
            try:
                completed = completion.complete(run, task, given, self.most_bytes)
            except BadCommand as bad:
                raise WrongState(str(bad)) from None
        after = outside.save(run)
        for key in completed.begun:
            batch.preferred_leases[key] = request.lease
        first_id, last_id = after.previous_started_id + 2, completed.last_id
        events = [_echo(event) for event in run.added if first_id <= event.id <= last_id]
        reply = workflows.Advanced(after.previous_started_id, last_id, run.now, events)
        if after.task is not None and workflow_tasks.takes_next(batch, after, given):
            started, held = workflow_tasks.start_next(batch, after, given)
            reply.task = _task(batch, started, True, held)
        return reply

    def _ended(self, batch: Batch) -> list[advance.Ended]:
        if len(self.results) > 1:
            keys = {ids.key_of(run_id) for run_id, _, _ in self.results}
            if len(keys) < len(self.results):
                raise InvalidArgument("an activity has two results")
            batch.preload(Activity, keys)
        ended = []
        for run_id, pickup, result in self.results:
            activity = batch.get(Activity, ids.key_of(run_id))
            owner = activity and activity.run_id == run_id and activity.owner
            if activity is None or not owner or owner.key != self.key:
                raise NotFound("activity task not found: it is no open step of this run")
            ended.append(advance.Ended(activity, pickup, result))
        return ended


def _echo(event: Event) -> Event:
    """The worker has its own commands, and needs only their events' ids."""
    is_large = isinstance(event, ActivityScheduled) and len(event.input) > _ECHOED_BYTES
    return replace(event, input=b"") if is_large else event
