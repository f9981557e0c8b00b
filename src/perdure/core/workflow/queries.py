"""Queries, which write no history. One rides on the next task, or is a task of its own."""

from collections.abc import Mapping

from msgspec.structs import replace
from temporalio.api.errordetails.v1 import WorkflowNotReadyFailure
from temporalio.api.query.v1 import WorkflowQueryResult

from perdure.core import ids, limits, routes
from perdure.core.errors import Exhausted, WrongState
from perdure.core.records import Records
from perdure.core.time import Instant
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Query, Workflow

_MOST_HELD = 100
_FAILING_ATTEMPT = 3


def not_ready(why: str) -> WrongState:
    return WrongState(why, WorkflowNotReadyFailure())


def has_no_state(workflow: Workflow) -> bool:
    return bool(workflow.closed_at) and not workflow.previous_started_id


def closed_unstarted() -> WrongState:
    return not_ready("Workflow execution closed before WorkflowTaskStarted event")


def check_not_failing(workflow: Workflow, action: str) -> None:
    if workflow.pause is not None:
        raise WrongState(f"Unable to {action}, since {workflow.id} is paused.")
    if workflow.task_attempt >= _FAILING_ATTEMPT and not workflow.closed_at:
        raise not_ready(f"Unable to {action} due to Workflow Task in failed state.")


def ask(run: Run, query: bytes, expires_at: Instant) -> int:
    """Gives the key of the query's record. The run needs saving only if its `queries` changed."""
    state, records = run.state, run.records
    check_not_failing(state, "query workflow")
    if has_no_state(state):
        raise closed_unstarted()
    if state.backing_off and state.begins_at >= expires_at:
        raise not_ready("Workflow task is not scheduled yet.")
    key = records.new_key()
    token = ids.task_token(ids.make_run_id(key, records.now, records.chance), 1, "q")
    asked = Query(
        key,
        state.key,
        token,
        query,
        run.now,
        expires_at,
    )
    if _must_wait(state):
        held = _held(run)
        if len(held) >= _MOST_HELD:
            raise Exhausted.busy("too many queries are waiting for this workflow")
        state.queries = (*(other.key for other in held), key)
        records.put(asked)
    else:
        _dispatch(run, asked)
    return key


def _must_wait(workflow: Workflow) -> bool:
    """A query must see all that was acknowledged before it, so it cannot pass a pending task."""
    is_due = workflow.backing_off or workflow.deferred or workflow.inherits
    return not workflow.closed_at and (workflow.task is not None or bool(is_due))


def _held(run: Run) -> list[Query]:
    found = (run.records.get(Query, key) for key in run.state.queries)
    return [query for query in found if query is not None and query.answer is None]


def _dispatch(run: Run, query: Query) -> None:
    state, sticky = run.state, run.live_sticky()
    waits_in = (state.namespace, sticky or state.queue)
    until = run.now + state.sticky_timeout if sticky else 0
    route = routes.ANY_WORKER if sticky else state.route(routes.OWN)
    run.records.put(replace(query, waits_in=waits_in, sticky_until=until, route=route))


def send(run: Run) -> None:
    for query in _held(run):
        run.records.put(replace(query, sent_in=run.state.pickups))


def sent(records: Records, workflow: Workflow) -> list[Query]:
    found = (records.get(Query, key) for key in workflow.queries)
    return [query for query in found if query and query.sent_in == workflow.pickups]


def take_answers(run: Run, results: Mapping[str, WorkflowQueryResult]) -> None:
    for query in _held(run):
        if str(query.key) in results:
            answer(run.records, query, results[str(query.key)])


def answer(records: Records, query: Query, result: WorkflowQueryResult) -> None:
    if result.ByteSize() > limits.PAYLOAD_BYTES:
        result = WorkflowQueryResult(error_message="Query result exceeds size limit.")
    records.put(replace(query, answer=result.SerializeToString(), waits_in=None, sticky_until=0))


def release(run: Run) -> None:
    """Those that no task will carry become tasks of their own."""
    if run.state.queries and not _must_wait(run.state):
        for query in _held(run):
            if has_no_state(run.state):
                run.records.remove(query)
            else:
                _dispatch(run, query)
        run.state.queries = ()


def leave_sticky_queue(records: Records, query: Query) -> None:
    workflow = records.get(Workflow, query.workflow)
    waits_in = (workflow.namespace, workflow.queue) if workflow else None
    route = workflow.route(routes.OWN) if workflow else query.route
    records.put(replace(query, waits_in=waits_in, sticky_until=0, route=route))
