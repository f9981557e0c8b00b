"""Commands that start, signal or cancel another workflow."""

from typing import Any

from temporalio.api.enums.v1 import ParentClosePolicy, WorkflowIdReusePolicy
from temporalio.api.history.v1 import HistoryEvent

from perdure.core import ids, limits
from perdure.core.errors import InvalidArgument
from perdure.core.namespace import Namespace
from perdure.core.workflow import events, kept, starting
from perdure.core.workflow.commands.answer import Answer
from perdure.core.workflow.state import Child


def start_child_workflow_execution(answer: Answer, asked: Any) -> HistoryEvent:
    run, state = answer.run, answer.state
    start = starting.carried(asked)
    start.task_queue.name = start.task_queue.name or state.queue
    start.workflow_run_timeout.SetInParent()
    starting.check(start, answer.most_bytes)
    starting.check_policies(asked.workflow_id_reuse_policy, 0)
    starting.label_attributes(run.records, state.namespace, start.search_attributes)
    answer.check_room(state.children, "PENDING_CHILD_WORKFLOWS_LIMIT_EXCEEDED")
    policy = asked.parent_close_policy or ParentClosePolicy.PARENT_CLOSE_POLICY_TERMINATE
    reuse = WorkflowIdReusePolicy.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE
    event = answer.write(
        "start_child_workflow_execution_initiated",
        parent_close_policy=policy,
        workflow_id_reuse_policy=asked.workflow_id_reuse_policy or reuse,
        **_namespace(answer, asked.namespace) | {"namespace": state.namespace},
        **{field.name: value for field, value in start.ListFields()},
        **events.pick(asked, "control", "inherit_build_id"),
    )
    if state.kept and kept.answers(run, event):
        return event
    key = Child.key_for(state.key, event.event_id)
    run.records.put(Child(key, start.workflow_id, start.workflow_type.name, policy))
    state.children += 1
    run.cause(event.event_id)
    return event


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
    answer.run.cause(event.event_id, event=event.SerializeToString())
    return event


def _namespace(answer: Answer, asked: str) -> dict[str, str]:
    own = answer.run.records.get(Namespace, answer.state.namespace)
    if own is None or asked not in ("", own.key):
        raise InvalidArgument("cross namespace commands are not allowed")
    return {"namespace": asked, "namespace_id": own.id}
