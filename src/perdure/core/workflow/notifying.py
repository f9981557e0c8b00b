"""A workflow's completion callbacks, and the requests that links lead to."""

from collections.abc import Sequence
from typing import Any

from temporalio.api.common.v1 import Callback, Link
from temporalio.api.enums.v1 import EventType
from temporalio.api.failure.v1 import Failure
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.update import v1 as update_api

from perdure.core import failures, ids, links
from perdure.core.nexus import callbacks
from perdure.core.nexus.state import Outcome, Status
from perdure.core.workflow import events
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import LinkedRequest

OPTIONS_UPDATED = EventType.EVENT_TYPE_WORKFLOW_EXECUTION_OPTIONS_UPDATED
UPDATE_ACCEPTED = EventType.EVENT_TYPE_WORKFLOW_EXECUTION_UPDATE_ACCEPTED


def chain_key(run: Run) -> int:
    return ids.key_of(run.state.first_run_id)


def attach(
    run: Run,
    given: Sequence[Callback],
    request_id: str,
    link: Link | None = None,
    update_id: str = "",
) -> None:
    state = run.state
    about = state.namespace, chain_key(run), state.callbacks, given, request_id, link, update_id
    state.callbacks = callbacks.attach(run.records, *about)


def has_request(run: Run, request_id: str) -> bool:
    key = LinkedRequest.key_for(run.state.key, request_id)
    return bool(run.state.linked_requests and run.records.get(LinkedRequest, key))


def attach_on_conflict(
    run: Run, request_id: str, given: Sequence[Callback], linked: Sequence[Link]
) -> None:
    """A start has found this run open, and its caller is to hear of this run's end."""
    attach(run, given, request_id, links.to_request(run.state, OPTIONS_UPDATED, request_id))
    fields = {"attached_request_id": request_id, "attached_completion_callbacks": given}
    run.receive("workflow_execution_options_updated", 0, linked, **fields)


def attach_to_update(run: Run, request: update_api.Request, is_first: bool) -> None:
    """The first request's callbacks will be in the event that accepts it."""
    given, id, request_id = request.completion_callbacks, request.meta.update_id, request.request_id
    count = run.state.callbacks
    attach(run, given, request_id, links.to_request(run.state, UPDATE_ACCEPTED, request_id), id)
    if run.state.callbacks > count and not is_first:
        update = {"update_id": id, "attached_request_id": request_id}
        more: Any = {"workflow_update_options": [update | {"attached_completion_callbacks": given}]}
        run.receive("workflow_execution_options_updated", 0, request.links, **more)


def of_the_chain(run: Run) -> list[Callback]:
    """For the first event of the run that follows."""
    found = callbacks.waiting(run.records, chain_key(run), "") if run.state.callbacks else ()
    return [Callback.FromString(one.request) for one in found]


def update_ended(run: Run, id: str, outcome: update_api.Outcome) -> None:
    if run.state.callbacks and not run.state.reset_run_id:  # a reset's run gets the update again
        told = callbacks.success(outcome.success)
        if outcome.HasField("failure"):
            told = Outcome(Status.FAILED, outcome.failure.SerializeToString())
        _release(run, id, told)


def update_dropped(run: Run, id: str) -> None:
    """The workflow never saw it, and its caller is told so by the call itself."""
    if run.state.callbacks and not run.state.reset_run_id:
        for one in callbacks.waiting(run.records, chain_key(run), id):
            run.records.remove(one)


def chain_ended(run: Run, event: HistoryEvent) -> None:
    about, how = events.attributes_of(event), events.name_of(event)
    if how.endswith("completed"):
        told = callbacks.success(about.result)
    elif how.endswith("failed"):
        told = Outcome(Status.FAILED, about.failure.SerializeToString())
    else:
        failure = Failure(message="operation exceeded internal timeout")
        failure.timeout_failure_info.SetInParent()
        if how.endswith("canceled"):
            failure = failures.canceled(about.details.SerializeToString(), "")
            failure.message = "operation canceled"
        elif how.endswith("terminated"):
            failure = failures.terminated("operation terminated", "")
        told = callbacks.failure(failure)
    _release(run, "", told)
    # Any that are left are for updates which a reset has left out.
    _release(
        run, None, callbacks.failure(Failure(message="the workflow ended without this update"))
    )


def _release(run: Run, update_id: str | None, outcome: Outcome) -> None:
    waiting = callbacks.waiting(run.records, chain_key(run), update_id)
    callbacks.release(run.records, waiting, run.state, links.to_start(run.state), outcome)
