"""Describing an activity, and waiting for it to change or close."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct
from temporalio.api.workflowservice import v1 as api

from perdure.core.activity import rows
from perdure.core.activity.state import STATUS, STATUS_NAMES, Activity
from perdure.core.errors import NotFound
from perdure.engine import Batch, Operation, Watch
from perdure.protocol import messages
from perdure.service import diagnosis, long_polls, lookup
from perdure.service.activities import views
from perdure.service.nexus import views as nexus_views


def describe_activity(request: api.DescribeActivityExecutionRequest) -> Operation:
    address = lookup.address(request)
    seen = long_polls.version_seen(request)

    def reply(batch: Batch, activity: Activity) -> api.DescribeActivityExecutionResponse | None:
        if activity.version == seen and not activity.closed_at:
            return None
        input = rows.input_of(batch, activity)
        description = views.description(activity, input, request, batch.now)
        description.long_poll_token = long_polls.token(activity)
        for _, info in nexus_views.callbacks(batch, activity.key, activity):
            description.callbacks.add(trigger={"activity_closed": {}}, info=info)
        return description

    def step(batch: Batch) -> Any:
        activity = address.find(batch)
        return reply(batch, activity) or _watch(
            activity, reply, lambda *_: api.DescribeActivityExecutionResponse()
        )

    return Operation(step, address.target)


def poll_activity(request: api.PollActivityExecutionRequest) -> Operation:
    address = lookup.address(request)

    def reply(_: Batch, activity: Activity) -> api.PollActivityExecutionResponse | None:
        if not activity.closed_at:
            return None
        closed = api.PollActivityExecutionResponse(run_id=activity.run_id)
        views.fill_outcome(closed.outcome, activity)
        return closed

    def step(batch: Batch) -> Any:
        activity = address.find(batch)
        return reply(batch, activity) or _watch(
            activity, reply, lambda *_: api.PollActivityExecutionResponse()
        )

    return Operation(step, address.target)


def await_activity(request: messages.AwaitActivity) -> Operation:
    address = lookup.ById(request.namespace, request.id, request.run_id)
    step = lookup.once_started(
        lambda batch: outcome(address.find(batch)), lookup.not_yet_started(request.run_id)
    )
    return Operation(step, address.target)


def get_attempts(request: messages.GetAttempts) -> Operation:
    def log(batch: Batch, activity: Activity) -> messages.Attempts:
        return messages.Attempts(rows.attempt_log(batch, activity))

    if request.workflow_id:
        workflow = lookup.RunAddress(request.namespace, request.workflow_id, request.run_id)
        step = lookup.InWorkflow(workflow, request.id)
        return Operation(lambda batch: log(batch, step.find(batch, only_open=False)), step.target)
    address = lookup.ById(request.namespace, request.id, request.run_id)
    return Operation(lambda batch: log(batch, address.find(batch)), address.target)


def outcome(activity: Activity) -> messages.Outcome | Watch:
    if activity.closed_at:
        return _outcome(activity)
    return _watch(activity, _outcome_once_closed, _why_still_open, is_for_close=True)


def _outcome(activity: Activity, wait: messages.Wait | None = None) -> messages.Outcome:
    return messages.Outcome(
        activity.run_id,
        activity.type,
        activity.attempt,
        STATUS_NAMES[STATUS[activity.phase]],
        activity.outcome if activity.closed_at else None,
        activity.retry_stop,
        wait,
    )


def _outcome_once_closed(_: Batch, activity: Activity) -> messages.Outcome | None:
    return _outcome(activity) if activity.closed_at else None


def _why_still_open(batch: Batch, activity: Activity) -> messages.Outcome:
    return _outcome(activity, diagnosis.in_batch(batch).of(activity))


_Answer = Callable[[Batch, Activity], Any]


class _OnActivity(Struct, gc=False):
    key: int
    id: str
    answer: _Answer

    def __call__(self, batch: Batch) -> Any:
        found = batch.get(Activity, self.key)
        if found is None:
            raise NotFound(f"activity not found for ID: {self.id}; it was deleted")
        return self.answer(batch, found)


def _watch(
    activity: Activity, reply: _Answer, otherwise: _Answer, is_for_close: bool = False
) -> Watch:
    key, id = activity.key, activity.id
    check, last_word = _OnActivity(key, id, reply), _OnActivity(key, id, otherwise)
    return Watch(Activity, key, check, last_word, is_for_close=is_for_close)
