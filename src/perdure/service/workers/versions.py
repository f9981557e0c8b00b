"""The version that a worker on Temporal's SDKs names in its calls."""

from typing import Any

from msgspec.structs import replace
from temporalio.api.enums.v1 import TaskQueueKind, WorkerVersioningMode

from perdure.core.builds.state import Build, Deployment, version_fields
from perdure.core.errors import Exhausted, InvalidArgument, Unimplemented
from perdure.core.record import QueueKey
from perdure.core.time import MINUTE
from perdure.core.workflow import versioning
from perdure.engine import Batch

_MOST_VERSIONS = 1000  # in a namespace
_MOST_QUEUES = 1000  # of a version
SIGHTING_INTERVAL = MINUTE


def named_by(request: Any) -> str:
    """Its build's name, which is empty for a worker that does not use versioning."""
    for older in ("worker_version_capabilities", "worker_version_stamp"):
        is_used = getattr(getattr(request, older, None), "use_versioning", False)
        if is_used and not request.HasField("deployment_options"):
            raise Unimplemented("Perdure has Worker Deployments, but not build-id versioning")
    options = request.deployment_options
    if options.worker_versioning_mode != WorkerVersioningMode.WORKER_VERSIONING_MODE_VERSIONED:
        return ""
    queue = getattr(request, "task_queue", None)
    if queue and queue.kind == TaskQueueKind.TASK_QUEUE_KIND_STICKY and not queue.normal_name:
        raise InvalidArgument("a versioned worker's sticky queue must name its normal queue")
    return versioning.read_version(options)


def register(batch: Batch, namespace: str, name: str) -> Build:
    """With its deployment, if they are new."""
    if (build := batch.get(Build, Build.key_for(namespace, name))) is not None:
        if not build.deployment:
            raise InvalidArgument(f"{name!r} is the name of a build on Perdure's own SDK")
        return build
    if len(batch.all(Build, namespace)) >= _MOST_VERSIONS:
        raise Exhausted(f"a namespace has at most {_MOST_VERSIONS:,} versions; delete old ones")
    deployment = version_fields(name)["deployment_name"]
    key = Deployment.key_for(namespace, deployment)
    batch.put(batch.get(Deployment, key) or Deployment(key, batch.now))
    batch.put(build := Build(Build.key_for(namespace, name), batch.now, deployment=deployment))
    return build


def note_poll(batch: Batch, queue: QueueKey, name: str) -> None:
    build = register(batch, queue[0], name)
    if queue[1:] not in build.queues:
        if len(build.queues) >= _MOST_QUEUES:
            raise Exhausted(f"a version has at most {_MOST_QUEUES:,} task queues")
        batch.put(replace(build, queues=(*build.queues, queue[1:]), polled_at=batch.now))
    elif batch.now - build.polled_at > SIGHTING_INTERVAL:
        batch.put(replace(build, polled_at=batch.now))
