"""Updates: admitted here, then accepted or rejected, and completed, by the workflow."""

from google.protobuf.any_pb2 import Any as Packed
from msgspec.structs import replace
from temporalio.api.failure.v1 import Failure
from temporalio.api.protocol.v1 import Message
from temporalio.api.update import v1 as update_api

from perdure.core import limits
from perdure.core.errors import Exhausted, InvalidArgument, NotFound
from perdure.core.records import Records
from perdure.core.time import MINUTE
from perdure.core.workflow import capacity, events, notifying, queries
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Stage, Update, Workflow

_MOST_IN_FLIGHT = 10
_CALLERS_PATIENCE = MINUTE  # SDKs send the request again well within this


def find(records: Records, workflow: int, id: str) -> Update | None:
    return records.get(Update, Update.key_for(workflow, id))


def admit(run: Run, request: update_api.Request) -> None:
    state, id = run.state, request.meta.update_id
    known = find(run.records, state.key, id)
    if known is not None and known.stage is not Stage.REJECTED:
        if known.expires_at:
            run.records.put(replace(known, expires_at=run.now + _CALLERS_PATIENCE))
        if request.completion_callbacks and known.stage is not Stage.COMPLETED:
            notifying.attach_to_update(run, request, is_first=known.stage is Stage.ADMITTED)
        return
    if state.closed_at:
        raise NotFound("workflow execution already completed")
    queries.check_not_failing(state, "perform workflow execution update")
    if len(state.updates) >= _MOST_IN_FLIGHT:
        raise Exhausted.overloaded(f"this workflow has {_MOST_IN_FLIGHT} updates in flight")
    capacity.check_room_for_update(state)
    key, expires_at = Update.key_for(state.key, id), run.now + _CALLERS_PATIENCE
    run.records.put(Update(key, Stage.ADMITTED, request.SerializeToString(), expires_at=expires_at))
    state.updates += (id,)
    if request.completion_callbacks:
        notifying.attach_to_update(run, request, is_first=True)
    run.schedule_task(speculative=True)


def in_flight(records: Records, workflow: Workflow) -> list[Update]:
    return [update for id in workflow.updates if (update := find(records, workflow.key, id))]


def unsent(run: Run) -> list[Update]:
    return [update for update in in_flight(run.records, run.state) if update.request]


def _undecided(run: Run) -> list[Update]:
    """Those that a reset has put in the history too, though they need no message."""
    return [u for u in in_flight(run.records, run.state) if u.stage is Stage.ADMITTED]


def send(run: Run) -> None:
    for update in _undecided(run):
        run.records.put(replace(update, sent_in=run.state.pickups))


def messages(records: Records, workflow: Workflow, started_id: int) -> list[Message]:
    found = []
    for update in in_flight(records, workflow):
        if update.request and update.sent_in == workflow.pickups:
            body, id = Packed(), update.key[2]
            body.Pack(update_api.Request.FromString(update.request))
            found.append(
                Message(
                    id=f"{id}/request", protocol_instance_id=id, event_id=started_id - 1, body=body
                )
            )
    return found


def is_rejection(message: Message) -> bool:
    return bool(message.body.Is(update_api.Rejection.DESCRIPTOR))


def take(run: Run, message: Message) -> None:
    """A worker's word on an update."""
    id = message.protocol_instance_id
    update = find(run.records, run.state.key, id)
    limits.check_size("an update's message", message.body.ByteSize(), 2 * limits.PAYLOAD_BYTES)
    if message.body.Unpack(rejection := update_api.Rejection()):
        if update is not None and update.stage is Stage.ADMITTED:
            _reject(run, update, rejection.failure)
    elif update is None:
        raise InvalidArgument(f"update {id} was not found")
    elif update.stage is Stage.ADMITTED and message.body.Unpack(accept := update_api.Acceptance()):
        event = run.write(
            "workflow_execution_update_accepted",
            protocol_instance_id=id,
            accepted_request_message_id=accept.accepted_request_message_id,
            accepted_request_sequencing_event_id=accept.accepted_request_sequencing_event_id,
            accepted_request=(
                update_api.Request.FromString(update.request) if update.request else None
            ),
        )
        event.links.extend(events.attributes_of(event).accepted_request.links)
        run.note_request(event)
        run.records.put(Update(update.key, Stage.ACCEPTED, accepted_id=event.event_id))
    elif update.stage is Stage.ACCEPTED and message.body.Unpack(response := update_api.Response()):
        run.write(
            "workflow_execution_update_completed",
            meta=response.meta,
            accepted_event_id=update.accepted_id,
            outcome=response.outcome,
        )
        complete(run, update, response.outcome)
    else:
        stage = update.stage.name.lower()
        raise InvalidArgument(f"update {id} is {stage}, and cannot take {message.body.TypeName()}")


def complete(run: Run, update: Update, outcome: update_api.Outcome) -> None:
    run.records.put(replace(update, stage=Stage.COMPLETED, outcome=outcome.SerializeToString()))
    run.state.updates_completed += 1
    notifying.update_ended(run, update.key[2], outcome)
    _land(run, update)


def _reject(run: Run, update: Update, failure: Failure) -> None:
    if update.request:
        notifying.update_dropped(run, update.key[2])
    else:  # a run before a reset had accepted it, so its callers are waiting for their callbacks
        notifying.update_ended(run, update.key[2], update_api.Outcome(failure=failure))
    outcome = update_api.Outcome(failure=failure).SerializeToString()
    expires_at = run.now + _CALLERS_PATIENCE
    run.records.put(Update(update.key, Stage.REJECTED, outcome=outcome, expires_at=expires_at))
    _land(run, update)


def _land(run: Run, update: Update) -> None:
    run.state.updates = tuple(id for id in run.state.updates if id != update.key[2])


def reject_ignored(run: Run) -> None:
    for update in _undecided(run):
        if update.sent_in == run.state.pickups:
            text = (
                "Workflow Update is rejected because it wasn't processed by worker. "
                "Probably, Workflow Update is not supported by the worker."
            )
            _reject(run, update, _failure("UnprocessedUpdate", text))


def abort(run: Run) -> None:
    """The run has closed."""
    for update in in_flight(run.records, run.state):
        if update.stage is Stage.ACCEPTED:
            text = (
                "Workflow Update failed because the Workflow completed before the Update completed."
            )
            failure = _failure("AcceptedUpdateCompletedWorkflow", text)
            complete(run, replace(update, aborted=True), update_api.Outcome(failure=failure))
        else:
            drop(run, update)


def expire(run: Run, update: Update) -> None:
    task = run.state.task
    if update.request and task is not None and update.sent_in == run.state.pickups > 0:
        run.records.put(replace(update, expires_at=run.now + _CALLERS_PATIENCE))  # a worker has it
    else:
        drop(run, update)


def drop(run: Run, update: Update) -> None:
    run.records.remove(update)
    if update.request:
        notifying.update_dropped(run, update.key[2])
    _land(run, update)


def _failure(type: str, message: str) -> Failure:
    failure = Failure(message=message, source="Server")
    failure.application_failure_info.type = type
    failure.application_failure_info.non_retryable = True
    return failure
