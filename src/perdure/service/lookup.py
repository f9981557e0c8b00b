"""Finding the namespace and the activity that a request names."""

from typing import Any

from temporalio.api.errordetails.v1 import NamespaceNotFoundFailure

from perdure.core import ids, limits
from perdure.core.activity import attempts
from perdure.core.activity.state import Activity
from perdure.core.errors import InvalidArgument, NotFound
from perdure.core.namespace import Namespace
from perdure.engine import Batch, Reader
from perdure.engine.operations import Target


def namespace(batch: Batch, name: str) -> Namespace:
    return batch.get(Namespace, name) or _no_namespace(name)


def read_namespace(reader: Reader, name: str) -> Namespace:
    found: Namespace | None = reader.load(Namespace, name)
    return found or _no_namespace(name)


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
            if found and (found.namespace, found.id, found.run_id) == name:
                return found
        elif (found := batch.latest(Activity, self._namespace, self._id)) and not found.superseded:
            return found
        namespace(batch, self._namespace)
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


def address(request: Any) -> ById | ByToken:
    """For Temporal's requests, which name an activity in one of these ways."""
    if hasattr(request, "task_token"):
        return ByToken(request.namespace, request.task_token)
    if workflow_id := getattr(request, "workflow_id", ""):
        raise NotFound(f"workflow not found for ID: {workflow_id[:1000]}")
    return ById(request.namespace, request.activity_id, request.run_id)
