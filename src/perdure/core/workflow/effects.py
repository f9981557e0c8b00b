"""What one run does to another: start it, signal it, cancel it, or tell it of a close."""

from typing import Any

from msgspec.structs import replace
from temporalio.api.enums.v1 import ParentClosePolicy
from temporalio.api.history.v1 import HistoryEvent

from perdure.core import ids
from perdure.core.errors import AlreadyExists, InvalidArgument, NotFound
from perdure.core.namespace import Namespace
from perdure.core.options import read_priority
from perdure.core.records import Records
from perdure.core.workflow import chains, closing, events, history, outside, starting, versioning
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Child, Effect, Parent, Workflow

# The causes of Temporal's "...Failed" events.
_ALREADY_EXISTS = _NOT_FOUND = 1
_TOO_MANY_SIGNALS = 3


def preload(records: Records, due: list[Effect]) -> None:
    """What starts of children, and their closes, would otherwise read one at a time."""
    starts = [one for one in due if not (one.event or one.child or one.parent)]
    links = [one.source for one in starts] + [one.parent for one in due if one.parent]
    records.preload(Workflow, {link.key for link in links})
    records.preload(Child, [Child.key_for(link.key, link.initiated_id) for link in links])
    ids: dict[str, list[str]] = {}
    for one in starts:
        if child := records.get(Child, Child.key_for(one.source.key, one.source.initiated_id)):
            ids.setdefault(one.namespace, []).append(child.id)
    for namespace, some in ids.items():
        records.expect_latest(Workflow, namespace, some)


def apply(records: Records, effect: Effect) -> None:
    records.remove(effect)
    event = HistoryEvent.FromString(effect.event)
    if effect.parent is not None:
        _tell_parent(records, effect.parent, effect.source, event)
    elif effect.child is not None and effect.adopts:
        _adopt(records, effect, effect.child)
    elif effect.child is not None:
        close_child(records, effect.namespace, effect.source, effect.child)
    elif not effect.event:
        _start_child(records, effect.source)
    elif events.name_of(event).startswith("signal"):
        _signal(records, effect, events.attributes_of(event))
    else:
        _cancel(records, effect, events.attributes_of(event))


def _open_run(records: Records, key: int) -> Run | None:
    workflow = records.get(Workflow, key)
    return Run(records, workflow) if workflow and not workflow.closed_at else None


def _namespace_fields(records: Records, name: str) -> dict[str, Any]:
    namespace = records.get(Namespace, name)
    return {"namespace": name, "namespace_id": namespace.id if namespace else ""}


def _execution(run: Workflow | Parent) -> dict[str, str]:
    return {"workflow_id": run.id, "run_id": run.run_id}


def _start_child(records: Records, source: Parent) -> None:
    parent = _open_run(records, source.key)
    child = records.get(Child, Child.key_for(source.key, source.initiated_id))
    if parent is None or child is None:
        return
    initiated = history.event(records, parent.state, source.initiated_id)
    asked, namespace = events.attributes_of(initiated), parent.state.namespace
    shared: dict[str, Any] = {
        **events.pick(asked, "namespace", "namespace_id", "workflow_type"),
        "initiated_event_id": source.initiated_id,
    }
    run_id = starting.new_run_id(records)
    try:
        _free_id(records, parent.state, asked, run_id)
    except AlreadyExists:
        records.remove(child)
        parent.state.children -= 1
        fields = events.pick(asked, "workflow_id", "control")
        parent.receive(
            "start_child_workflow_execution_failed", cause=_ALREADY_EXISTS, **shared, **fields
        )
    else:
        envelope = events.pick(initiated, "user_metadata")
        start = _child_start(parent.state, source, asked)
        versioning.pass_on(records, parent.state, start, with_version=True)
        run = starting.begin(records, namespace, start, run_id=run_id, parent=source, **envelope)
        run.state.handling = parent.state.handling
        run.schedule_task()
        started = run.save()
        started_id = parent.receive(
            "child_workflow_execution_started",
            workflow_execution=_execution(started),
            **shared,
            **events.pick(asked, "header"),
        )
        records.put(replace(child, first_run_id=started.run_id, started_id=started_id))
    parent.schedule_task()
    outside.save(parent)


def _free_id(records: Records, parent: Workflow, asked: Any, run_id: str) -> None:
    if latest := starting.current(records, parent.namespace, asked.workflow_id):
        starting.serves_start(latest, asked.workflow_id_reuse_policy, 0)
        if latest.key == parent.key:
            raise AlreadyExists("a workflow cannot replace itself with its child")
        if not latest.closed_at:
            closing.make_way(records, latest, run_id)


def _child_start(parent: Workflow, source: Parent, asked: Any) -> starting.Start:
    start = starting.carried(asked)
    start.parent_workflow_namespace = asked.namespace
    start.parent_workflow_namespace_id = asked.namespace_id
    start.parent_initiated_event_id = source.initiated_id
    start.parent_workflow_execution.workflow_id = parent.id
    start.parent_workflow_execution.run_id = parent.run_id
    root = start.root_workflow_execution
    root.workflow_id, root.run_id = parent.root or (parent.id, parent.run_id)
    if priority := read_priority(start.priority).over(parent.priority).to_proto():
        start.priority.CopyFrom(priority)
    return start


def _tell_parent(records: Records, parent: Parent, closed: Parent, event: HistoryEvent) -> None:
    run = _open_run(records, parent.key)
    child = records.get(Child, Child.key_for(parent.key, parent.initiated_id))
    if run is None or child is None:
        return
    records.remove(child)
    run.state.children -= 1
    name = events.name_of(event)
    carried = () if name.endswith("terminated") else ("result", "failure", "details", "retry_state")
    run.receive(
        f"child_{name}",
        workflow_execution=_execution(closed),
        workflow_type={"name": child.type},
        initiated_event_id=parent.initiated_id,
        started_event_id=child.started_id,
        **_namespace_fields(records, run.state.namespace),
        **events.pick(events.attributes_of(event), *carried),
    )
    run.schedule_task()
    outside.save(run)


def close_child(records: Records, namespace: str, parent: Parent, child: Child) -> None:
    found = chains.last_of_child(records, namespace, child)
    if found is None or found.closed_at:
        return
    run = Run(records, found)
    if child.close_policy == ParentClosePolicy.PARENT_CLOSE_POLICY_REQUEST_CANCEL:
        source = _execution(parent)
        outside.request_cancel(run, identity="history-service", external_workflow_execution=source)
    else:
        closing.terminate(run, "by parent close policy")
    outside.save(run)


def _adopt(records: Records, effect: Effect, child: Child) -> None:
    """A reset's new run waits for a child that the old run started."""
    found, parent = chains.last_of_child(records, effect.namespace, child), effect.source
    if found is None:
        gone = Parent(0, child.id, child.first_run_id, 0)
        event = events.make(0, records.now, "workflow_execution_terminated", {})
        _tell_parent(records, parent, gone, event)
    elif found.closed_at:
        closed = Parent(found.key, found.id, found.run_id, 0)
        _tell_parent(records, parent, closed, history.last_event(records, found))
    else:
        records.put(replace(found, parent=parent))


def _target(records: Records, effect: Effect, asked: Any) -> Workflow | None:
    id, run_id = asked.workflow_execution.workflow_id, asked.workflow_execution.run_id.lower()
    if run_id:
        found = records.get(Workflow, ids.key_of(run_id))
        if found and (found.namespace, found.id, found.run_id) != (effect.namespace, id, run_id):
            return None
    else:
        found = starting.current(records, effect.namespace, id)
    if found is None or found.key == effect.source.key:
        return None
    is_child = found.parent is not None and found.parent.key == effect.source.key
    return found if is_child or not asked.child_workflow_only else None


def _signal(records: Records, effect: Effect, asked: Any) -> None:
    cause = _NOT_FOUND
    if target := _target(records, effect, asked):
        try:
            run = Run(records, target)
            # Held back, a signal could be passed by a later one. So it is let in.
            run.state.wants_to_close = False
            outside.signal(
                run,
                "",
                identity="history-service",
                external_workflow_execution=_execution(effect.source),
                **events.pick(asked, "signal_name", "input", "header"),
            )
            outside.save(run)
            cause = 0
        except NotFound:
            pass
        except InvalidArgument:
            cause = _TOO_MANY_SIGNALS
    if source := _open_run(records, effect.source.key):
        source.state.signals_out -= 1
        _report(source, effect, asked, cause, "signal", "signaled", "control")


def _cancel(records: Records, effect: Effect, asked: Any) -> None:
    if target := _target(records, effect, asked):
        outside.request_cancel(
            run := Run(records, target),
            f"{effect.source.key}.{effect.source.initiated_id}",
            cause=asked.reason,
            identity="history-service",
            external_initiated_event_id=effect.source.initiated_id,
            external_workflow_execution=_execution(effect.source),
        )
        outside.save(run)
    if source := _open_run(records, effect.source.key):
        source.state.cancels_out -= 1
        cause = 0 if target else _NOT_FOUND
        _report(source, effect, asked, cause, "request_cancel", "cancel_requested")


def _report(
    source: Run, effect: Effect, asked: Any, cause: int, action: str, done: str, *carried: str
) -> None:
    fields = events.pick(asked, "namespace_id", "workflow_execution", *carried)
    fields["namespace"] = effect.namespace
    fields["initiated_event_id"] = effect.source.initiated_id
    if cause:
        source.receive(f"{action}_external_workflow_execution_failed", cause=cause, **fields)
    else:
        source.receive(f"external_workflow_execution_{done}", **fields)
    source.schedule_task()
    outside.save(source)
