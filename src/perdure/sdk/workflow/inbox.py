"""The signals, queries and updates that reach a run."""

import asyncio
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from google.protobuf.message import Message as Proto
from temporalio.api.command.v1 import Command
from temporalio.api.common.v1 import Payloads
from temporalio.api.enums.v1 import CommandType, EventType, QueryResultType
from temporalio.api.protocol.v1 import Message
from temporalio.api.query.v1 import WorkflowQuery, WorkflowQueryResult
from temporalio.api.update import v1 as update

from perdure.core.failures import headline
from perdure.core.workflow.compact import Event, attributes_of
from perdure.sdk.converter import failures, values
from perdure.sdk.definitions.signature import Signature
from perdure.sdk.errors import BadValue, Fail
from perdure.sdk.event_loop import sites
from perdure.sdk.event_loop.rules import Rules
from perdure.sdk.workflow import endings
from perdure.sdk.workflow.calls import show_call
from perdure.sdk.workflow.signals import Signals
from perdure.sdk.workflow.state import RunState
from perdure.sdk.workflow.steps import Step

_STACK_TRACE = "__stack_trace"  # the query behind `temporal workflow stack`

# Decodes the request into arguments; handles it; and validates it, if there is a validator.
UpdateHandler = tuple[Callable[[Payloads], list[Any]], Callable[..., Any], Any]


class Inbox(Signals):
    def __init__(self, run: RunState) -> None:
        super().__init__(run)
        self.queries: dict[str, Callable[..., Any]] = {}
        self.updates: dict[str, UpdateHandler] = {}
        self.admitted: dict[str, update.Request] = {}  # by a reset, and not yet accepted
        self.recorded_acceptances: set[str] = set()  # by the task that is being replayed
        self.messages: list[Message] = []
        self.running_updates = 0

    def answer(self, query: WorkflowQuery) -> WorkflowQueryResult:
        answer = self._read_only(self._answer, query)
        answered = QueryResultType.QUERY_RESULT_TYPE_ANSWERED
        return WorkflowQueryResult(result_type=answered, answer=answer)

    def _answer(self, query: WorkflowQuery) -> Payloads:
        name = query.query_type
        if name == _STACK_TRACE:
            return values.encode(sites.stacks(self._run.loop.tasks), "the stack trace")
        handler = _find(self.queries, "query", name)
        args, kwargs = Signature(name, handler).decode(query.query_args.SerializeToString())
        return values.encode(handler(*args, **kwargs), f"the answer to {name}")

    def _read_only(self, work: Callable[..., Any], *args: Any) -> Any:
        self._run.is_read_only = True
        try:
            return work(*args)
        finally:
            self._run.is_read_only = False

    def admit(self, request: update.Request) -> None:
        """A reset has sent it again. It keeps its place among the signals, if it has a handler."""
        run, id = self._run, request.meta.update_id
        if run.rules is not Rules.ORDERED or run.closing or request.input.name not in self.updates:
            self.admitted[id] = request
        elif not run.is_replaying:
            self.offer(request, f"{id}/request", run.task_id - 1)
        elif id in self.recorded_acceptances:
            self.recorded_acceptances.remove(id)
            self.accept(request)

    def offer(self, request: update.Request, message_id: str, event_id: int) -> None:
        """A new update, which the workflow may refuse."""
        id = request.meta.update_id
        try:
            decode, _, validate = _find(self.updates, "update", request.input.name)
            args = decode(request.input.args)
            if validate is not None:
                self._read_only(self._run.variables.copy().run, validate, *args)
        except Exception as error:
            rejection = update.Rejection(
                rejected_request_message_id=message_id,
                rejected_request_sequencing_event_id=event_id,
                failure=failures.to_failure(error),
            )
            self.messages.append(_message(id, "reject", rejection))
            return
        acceptance = update.Acceptance(
            accepted_request_message_id=message_id,
            accepted_request_sequencing_event_id=event_id,
            accepted_request=request,
        )
        self.messages.append(message := _message(id, "accept", acceptance))
        self._run.notes.append(_command_for(message))
        self.accept(request)

    def accept(self, request: update.Request) -> None:
        self.admitted.pop(request.meta.update_id, None)
        self.running_updates += 1
        self._run.loop.create_task(self._handle(request), context=self._run.variables.copy())

    async def _handle(self, request: update.Request) -> None:
        run, name = self._run, request.input.name
        response = update.Response(meta=request.meta)
        try:
            decode, handler, _ = _find(self.updates, "update", name)
            result = handler(*decode(request.input.args))
            if inspect.isawaitable(result):
                result = await result
            response.outcome.success.CopyFrom(values.encode(result, f"the result of {name}"))
        except BaseException as error:
            if not (endings.is_outcome(run, error) or isinstance(error, asyncio.CancelledError)):
                endings.raised(run, error)
                return
            response.outcome.failure.CopyFrom(endings.to_failure(run, error))
        finally:
            self.running_updates -= 1
        run.outbox.add(_Answer(run, name, response))


class _Answer(Step):
    """An update's outcome, which its caller may have acted on."""

    run: RunState

    def __init__(self, run: RunState, name: str, response: update.Response) -> None:
        self.message = _message(response.meta.update_id, "complete", response)
        self.size, self._outcome = response.ByteSize(), response.outcome
        failure = response.outcome.failure if response.outcome.HasField("failure") else None
        how = f"fails the update {name} ({failure.message:.200})" if failure else ""
        label = how or f"answers the update with {show_call(name, response.outcome.success)}"
        completed = EventType.EVENT_TYPE_WORKFLOW_EXECUTION_UPDATE_COMPLETED
        super().__init__(run, _command_for(self.message), completed, label)

    def matches(self, event: Event) -> bool:
        if not self.run.is_on_trial:
            return True
        then, now = attributes_of(event).outcome, self._outcome
        if then.HasField("failure") or now.HasField("failure"):
            return bool(then.HasField("failure") == now.HasField("failure"))
        return _is_same(then.success, now.success)


def _is_same(then: Payloads, now: Payloads) -> bool:
    if [one.data for one in then.payloads] == [one.data for one in now.payloads]:
        return True
    with suppress(BadValue):  # equal values can differ as text, as a set's order does
        return bool(values.peek(then) == values.peek(now))
    return False


def failed_query(error: Exception) -> WorkflowQueryResult:
    failure, failed = failures.to_failure(error), QueryResultType.QUERY_RESULT_TYPE_FAILED
    return WorkflowQueryResult(result_type=failed, error_message=headline(failure), failure=failure)


def _find(handlers: dict[str, Any], kind: str, name: str) -> Any:
    if name not in handlers:
        known = ", ".join(handlers) or "none"
        raise Fail(f"the workflow has no {kind} {name!r}; it has {known}", type="UnknownHandler")
    return handlers[name]


def _message(update_id: str, stage: str, body: Proto) -> Message:
    message = Message(id=f"{update_id}/{stage}", protocol_instance_id=update_id)
    message.body.Pack(body)
    return message


def _command_for(message: Message) -> Command:
    command = Command(command_type=CommandType.COMMAND_TYPE_PROTOCOL_MESSAGE)
    command.protocol_message_command_attributes.message_id = message.id
    return command
