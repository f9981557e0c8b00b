"""Commands that start, signal or cancel another workflow."""

import functools
from typing import Any

from temporalio.api.command.v1 import StartChildWorkflowExecutionCommandAttributes as StartChild
from temporalio.api.enums.v1 import ParentClosePolicy, WorkflowIdReusePolicy
from temporalio.api.history.v1 import (
    HistoryEvent,
    StartChildWorkflowExecutionInitiatedEventAttributes,
)

from perdure.core import ids, limits
from perdure.core.errors import InvalidArgument
from perdure.core.namespace import Namespace
from perdure.core.workflow import deferred, events, reusable_results, starting
from perdure.core.workflow.commands.answer import Answer

_OWN = ("workflow_id", "input", "header", "memo", "search_attributes", "control")


def start_child_workflow_execution(answer: Answer, asked: Any) -> HistoryEvent:
    run, state = answer.run, answer.state
    starting.check_own(asked, answer.most_bytes)
    shared = StartChild()
    shared.CopyFrom(asked)
    for name in _OWN:
        shared.ClearField(name)  # type: ignore[arg-type]
    common = _shape(shared.SerializeToString(), state.queue)
    answer.check_room(state.children, "PENDING_CHILD_WORKFLOWS_LIMIT_EXCEEDED")
    namespace_id = _namespace(answer, asked.namespace)["namespace_id"]
    event = answer.write(
        "start_child_workflow_execution_initiated",
        namespace=state.namespace,
        namespace_id=namespace_id,
        **events.pick(asked, *_OWN),
    )
    about = event.start_child_workflow_execution_initiated_event_attributes
    about.MergeFromString(common)
    if about.HasField("memo"):
        limits.check_size("memo", about.memo.ByteSize())
    if about.HasField("search_attributes"):
        starting.label_attributes(run.records, state.namespace, about.search_attributes)
    if not (state.kept and reusable_results.answers(run, event)):
        state.children += 1
        answer.carry_out(event, deferred.start_child)
    return event


@functools.lru_cache(maxsize=256)
def _shape(command: bytes, parents_queue: str) -> bytes:
    """The fields of a child's event that repeat from child to child, checked."""
    limits.check_size("the child's options", len(command), 128 * 1024)
    asked = StartChild.FromString(command)
    start = starting.carried(asked)
    start.task_queue.name = start.task_queue.name or parents_queue
    start.workflow_run_timeout.SetInParent()
    starting.check_options(start)
    starting.check_policies(asked.workflow_id_reuse_policy, 0)
    terminate = ParentClosePolicy.PARENT_CLOSE_POLICY_TERMINATE
    reuse = WorkflowIdReusePolicy.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE
    return StartChildWorkflowExecutionInitiatedEventAttributes(
        parent_close_policy=asked.parent_close_policy or terminate,
        workflow_id_reuse_policy=asked.workflow_id_reuse_policy or reuse,
        **{field.name: value for field, value in start.ListFields()},
        **events.pick(asked, "inherit_build_id"),
    ).SerializeToString()


def signal_external_workflow_execution(answer: Answer, asked: Any) -> HistoryEvent:
    limits.check_name("workflow id", asked.execution.workflow_id)
    ids.check_run_id(asked.execution.run_id)
    limits.check_name("signal name", asked.signal_name)
    limits.check_size("the signal's input", max(asked.input.ByteSize(), asked.header.ByteSize()))
    answer.check_room(answer.state.signals_out, "PENDING_SIGNALS_LIMIT_EXCEEDED")
    answer.state.signals_out += 1
    return _reach_out(answer, "signal", asked, asked.execution, "signal_name", "input", "header")


def request_cancel_external_workflow_execution(answer: Answer, asked: Any) -> HistoryEvent:
    limits.check_name("workflow id", asked.workflow_id)
    execution = {"workflow_id": asked.workflow_id, "run_id": ids.check_run_id(asked.run_id)}
    answer.check_room(answer.state.cancels_out, "PENDING_REQUEST_CANCEL_LIMIT_EXCEEDED")
    answer.state.cancels_out += 1
    return _reach_out(answer, "request_cancel", asked, execution, "reason")


def _reach_out(
    answer: Answer, action: str, asked: Any, execution: Any, *carried: str
) -> HistoryEvent:
    event = answer.write(
        f"{action}_external_workflow_execution_initiated",
        workflow_execution=execution,
        **_namespace(answer, asked.namespace),
        **events.pick(asked, "control", "child_workflow_only", *carried),
    )
    answer.carry_out(event, deferred.reach_out)
    return event


def _namespace(answer: Answer, asked: str) -> dict[str, str]:
    own = answer.run.records.get(Namespace, answer.state.namespace)
    if own is None or asked not in ("", own.key):
        raise InvalidArgument("cross namespace commands are not allowed")
    return {"namespace": asked, "namespace_id": own.id}
