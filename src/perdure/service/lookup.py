"""Finding the namespace and the activity that a request names."""

from contextlib import suppress
from typing import Any, Self, TypeAlias

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import NamespaceState
from temporalio.api.errordetails.v1 import NamespaceInvalidStateFailure, NamespaceNotFoundFailure

from perdure.core import debounce, ids, limits
from perdure.core.activity import attempts
from perdure.core.activity.state import Activity
from perdure.core.errors import InvalidArgument, NotFound, WrongState
from perdure.core.namespace import Namespace
from perdure.core.workflow import outside, past_steps, starting
from perdure.core.workflow.state import Workflow
from perdure.engine import Batch, Reader, Step, Watch
from perdure.engine.operations import Target
from perdure.protocol import messages

_DEPRECATED = NamespaceState.NAMESPACE_STATE_DEPRECATED


def namespace(batch: Batch, name: str) -> Namespace:
    found = batch.get(Namespace, name)
    return _no_namespace(name) if found is None or found.is_deleted else found


def open_namespace(batch: Batch, name: str) -> Namespace:
    """For a start."""
    if (found := namespace(batch, name)).is_deprecated:
        detail = NamespaceInvalidStateFailure(namespace=name, state=_DEPRECATED)
        raise WrongState(f"the namespace {name} is deprecated, and takes no new work", detail)
    return found


def read_namespace(reader: Reader, name: str) -> Namespace:
    found: Namespace | None = reader.load(Namespace, name)
    return _no_namespace(name) if found is None or found.is_deleted else found


def _no_namespace(name: str) -> Namespace:
    limits.check_name("namespace", name)
    raise NotFound(f"Namespace {name} is not found.", NamespaceNotFoundFailure(namespace=name))


class ById:
    """A run of an activity or, without a run id, its latest one."""

    __slots__ = ("_id", "_namespace", "_run_id", "target")
    pickup = attempts.BY_ID

    def __init__(self, namespace: str, id: str, run_id: str) -> None:
        self._namespace = limits.check_name("namespace", namespace)
        self._id = limits.check_name("activity id", id)
        self._run_id = ids.check_run_id(run_id)
        self.target: Target = (
            (Activity, ids.key_of(self._run_id)) if run_id else (Activity, namespace, id)
        )

    def find(self, batch: Batch) -> Activity:
        if self._run_id:
            found = batch.get(Activity, self.target[1])
            name = (self._namespace, self._id, self._run_id)
            if found and (found.namespace, found.id, found.run_id) == name and not found.owner:
                return found
        elif (found := batch.latest(Activity, self._namespace, self._id)) and not found.superseded:
            return found
        namespace(batch, self._namespace)
        debounce.check_not_waiting(batch, "activity", self._namespace, self._id, self._run_id)
        raise NotFound(f"activity not found for ID: {self._id}")


class ByToken:
    __slots__ = ("_namespace", "_run_id", "pickup", "target")

    def __init__(self, namespace: str, token: bytes) -> None:
        self._namespace = namespace
        self._run_id, self.pickup = ids.read_task_token(token)
        self.target: Target = (Activity, ids.key_of(self._run_id))

    def find(self, batch: Batch) -> Activity:
        found = batch.get(Activity, self.target[1])
        if found is None or found.run_id != self._run_id:
            raise NotFound("activity task not found: no activity has this token")
        if self._namespace and found.namespace != self._namespace:
            raise InvalidArgument("this task token is from another namespace")
        return found


class InWorkflow:
    """A workflow's activity. One that has closed may have run before a reset or a resume."""

    pickup = attempts.BY_ID

    def __init__(self, workflow: "RunAddress", id: str) -> None:
        self._workflow = workflow
        self._id = limits.check_name("activity id", id)
        self.target = workflow.target

    def find(self, batch: Batch, only_open: bool = True) -> Activity:
        workflow = self._workflow.find(batch)
        found = batch.activities_of(workflow.key, only_open=only_open, id=self._id)[-1:]
        if found and not found[0].closed_at:
            return found[0]
        if only_open:
            outside.check_open(workflow)
            raise NotFound(f"cannot find pending activity with ActivityID {self._id}")
        from_id = found[0].generation + 1 if found else 1
        if later := past_steps.latest(batch, workflow, self._id, from_id):
            return later
        if found:
            return found[0]
        raise NotFound(f"this run has no activity with the id {self._id}")


class RunAddress:
    """A run of a workflow or, without a run id, its latest one."""

    __slots__ = ("_first_run_id", "id", "namespace", "run_id", "target")

    def __init__(self, namespace: str, id: str, run_id: str = "", first_run_id: str = "") -> None:
        self.namespace = limits.check_name("namespace", namespace)
        self.id = limits.check_name("workflow id", id)
        self.run_id = ids.check_run_id(run_id)
        self._first_run_id = first_run_id
        self.target: Target = (
            (Workflow, ids.key_of(self.run_id)) if run_id else (Workflow, namespace, id)
        )

    @classmethod
    def of(cls, namespace: str, execution: WorkflowExecution, first_run_id: str = "") -> Self:
        """With the first run's id, the request is about whichever run of that chain is latest."""
        run_id = "" if first_run_id else execution.run_id
        return cls(namespace, execution.workflow_id, run_id, first_run_id)

    def find(self, batch: Batch) -> Workflow:
        if self.run_id:
            found = batch.get(Workflow, self.target[1])
            name = (self.namespace, self.id, self.run_id)
            if found and (found.namespace, found.id, found.run_id) == name:
                return found
        elif (found := starting.current(batch, self.namespace, self.id)) and (
            self._first_run_id in ("", found.first_run_id)
        ):
            return found
        namespace(batch, self.namespace)
        run_id = self.run_id or self._first_run_id
        debounce.check_not_waiting(batch, "workflow", self.namespace, self.id, run_id)
        raise NotFound(f"workflow not found for ID: {self.id}")

    def in_chain(self, batch: Batch) -> Workflow:
        """The run or, if retention has removed it from a long chain, the chain's latest."""
        try:
            return self.find(batch)
        except NotFound:
            return RunAddress(self.namespace, self.id, "", self.run_id).find(batch)


Address: TypeAlias = ById | ByToken | InWorkflow


def once_started(step: Step, otherwise: Any, waits: bool = True) -> Step:
    """The step, which for a debounced run first waits until that exists."""

    def check(batch: Batch) -> Any:
        with suppress(debounce.NotYetStarted):
            return step(batch)

    def first(batch: Batch) -> Any:
        try:
            return step(batch)
        except debounce.NotYetStarted as waiting:
            kind = Activity if waiting.kind == "activity" else Workflow
            return Watch(kind, waiting.key, check, lambda _: otherwise) if waits else otherwise

    return first


def not_yet_started(run_id: str) -> messages.Outcome:
    wait = messages.Wait("delayed", "it is debounced, and waits for an earlier run to end")
    return messages.Outcome(run_id, "", 1, "Running", wait=wait)


def address(request: Any) -> Address:
    """For Temporal's requests, which name an activity in one of these ways."""
    if hasattr(request, "task_token"):
        return ByToken(request.namespace, request.task_token)
    if workflow_id := getattr(request, "workflow_id", ""):
        workflow = RunAddress(request.namespace, workflow_id, request.run_id)
        return InWorkflow(workflow, request.activity_id)
    return ById(request.namespace, request.activity_id, request.run_id)
