"""Which workers are alive: native ones by their leases, and Temporal's by their heartbeats."""

from collections.abc import Iterator
from typing import Any

from temporalio.api.enums.v1 import WorkerStatus
from temporalio.api.worker.v1 import WorkerHeartbeat, WorkerListInfo
from temporalio.api.workflowservice import v1 as api

from perdure import query
from perdure.core import limits
from perdure.core.builds.state import version_name
from perdure.core.errors import InvalidArgument, NotFound
from perdure.core.lease import LEASE_PERIOD, Lease
from perdure.core.time import Instant, timestamp
from perdure.core.worker_report import WorkerReport
from perdure.core.workflow import events
from perdure.engine import Batch, Operation, Read, Reader
from perdure.protocol.builds import GetWorkers, WorkerInfo, WorkerQueue, Workers
from perdure.query.matching import matches
from perdure.service import listing, lookup

_NATIVE = "perdure"
_HEARTBEAT_BYTES = 64 * 1024
_LISTED = tuple(WorkerListInfo.DESCRIPTOR.fields_by_name)
_KEYWORDS = (
    "WorkerInstanceKey WorkerIdentity HostName TaskQueue DeploymentName BuildId SdkName SdkVersion"
    " WorkerStatus"
)
_FIELDS = {name: query.Field(name, "Keyword") for name in _KEYWORDS.split()} | {
    name: query.Field(name, "Datetime") for name in ("StartTime", "HeartbeatTime")
}


def record_heartbeats(
    request: api.RecordWorkerHeartbeatRequest | api.PollNexusTaskQueueRequest,
) -> Operation:
    for heartbeat in request.worker_heartbeat:
        limits.check_name("worker instance key", heartbeat.worker_instance_key)
        limits.check_size("a worker's heartbeat", heartbeat.ByteSize(), _HEARTBEAT_BYTES)

    def step(batch: Batch) -> api.RecordWorkerHeartbeatResponse:
        lookup.namespace(batch, request.namespace)
        for heartbeat in request.worker_heartbeat:
            key = WorkerReport.key_for(request.namespace, heartbeat.worker_instance_key)
            if heartbeat.status == WorkerStatus.WORKER_STATUS_SHUTDOWN:
                forget(batch, *key[1:])
            else:
                batch.get(WorkerReport, key)
                batch.put(WorkerReport(key, heartbeat.SerializeToString(), batch.now))
        return api.RecordWorkerHeartbeatResponse()

    return Operation(step, size=request.ByteSize())


def forget(batch: Batch, namespace: str, instance: str) -> None:
    if report := batch.get(WorkerReport, WorkerReport.key_for(namespace, instance)):
        batch.remove(report)


def _native(reader: Reader, namespace: str, now: Instant) -> Iterator[WorkerInfo]:
    for lease in reader.load_all(Lease):
        if lease.namespace == namespace and lease.expires_at > now:
            queues = [
                WorkerQueue(
                    name,
                    lease.serves.get(name, []),
                    lease.workflows.get(name, []),
                    *lease.slots.get(name, (0, 0)),
                )
                for name in sorted({*lease.serves, *lease.workflows})
            ]
            times = lease.started_at, lease.expires_at - LEASE_PERIOD
            yield WorkerInfo(str(lease.key), lease.identity, lease.build, _NATIVE, *times, queues)


def workers(reader: Reader, namespace: str, now: Instant) -> list[WorkerInfo]:
    found = list(_native(reader, namespace, now))
    for report in reader.load_all(WorkerReport, namespace):
        said = WorkerHeartbeat.FromString(report.heartbeat)
        slots, version = said.activity_task_slots_info, said.deployment_version
        used, build = slots.current_used_slots, version.build_id
        if version.deployment_name:
            build = version_name(version.deployment_name, build)
        found.append(
            WorkerInfo(
                report.key[2],
                said.worker_identity,
                build,
                f"{said.sdk_name} {said.sdk_version}",
                said.start_time.ToMicroseconds(),
                report.seen_at,
                [WorkerQueue(said.task_queue, [], [], used, used + slots.current_available_slots)],
            )
        )
    return sorted(found, key=lambda worker: (worker.identity, worker.key))


def get_workers(request: GetWorkers) -> Read:
    def run(reader: Reader, now: Instant) -> Workers:
        return Workers(workers(reader, lookup.read_namespace(reader, request.namespace).key, now))

    return Read(run)


def _heartbeats(reader: Reader, request: Any, now: Instant) -> list[WorkerHeartbeat]:
    """Those that match the request's filter. A native worker has one for each of its queues."""
    namespace = lookup.read_namespace(reader, request.namespace).key
    found = [
        WorkerHeartbeat.FromString(r.heartbeat) for r in reader.load_all(WorkerReport, namespace)
    ]
    for worker in _native(reader, namespace, now):
        for number, queue in enumerate(worker.queues):
            said = WorkerHeartbeat(
                worker_instance_key=f"{worker.key}.{number}",
                worker_identity=worker.identity,
                task_queue=queue.name,
                sdk_name=_NATIVE,
                status=WorkerStatus.WORKER_STATUS_RUNNING,
                start_time=timestamp(worker.started_at),
                heartbeat_time=timestamp(worker.seen_at),
            )
            said.deployment_version.build_id = worker.build
            said.activity_task_slots_info.current_used_slots = queue.used_slots
            said.activity_task_slots_info.current_available_slots = queue.slots - queue.used_slots
            found.append(said)
    if not getattr(request, "include_system_workers", True):
        found = [said for said in found if not said.task_queue.startswith(limits.RESERVED_QUEUES)]
    if (where := _filter(getattr(request, "query", ""))) is not None:
        found = [said for said in found if matches(where, _values(said), str.split)]
    return sorted(found, key=lambda said: said.worker_instance_key.encode())


def _filter(text: str) -> query.Node | None:
    if not text.strip():
        return None
    from perdure.query.parser import parse  # its grammar library is slow to import

    try:
        return parse(text, _FIELDS).where
    except query.FilterError as error:
        raise InvalidArgument(f"invalid query: {error}") from None


def _values(said: WorkerHeartbeat) -> dict[str, Any]:
    status = WorkerStatus.Name(said.status) if said.status in WorkerStatus.values() else ""
    texts = (
        *(
            said.worker_instance_key,
            said.worker_identity,
            said.host_info.host_name,
            said.task_queue,
        ),
        *(said.deployment_version.deployment_name, said.deployment_version.build_id),
        *(said.sdk_name, said.sdk_version),
        status.removeprefix("WORKER_STATUS_").title().replace("_", ""),
    )
    times = said.start_time.ToMicroseconds(), said.heartbeat_time.ToMicroseconds()
    return dict(zip(_FIELDS, (*texts, *times), strict=True))


def list_workers(request: api.ListWorkersRequest) -> Read:
    size, token = listing.page_size(request.page_size), request.next_page_token

    def run(reader: Reader, now: Instant) -> api.ListWorkersResponse:
        found = _heartbeats(reader, request, now)
        later = [said for said in found if said.worker_instance_key.encode() > token]
        reply = api.ListWorkersResponse()
        for said in later[:size]:
            reply.workers_info.add(worker_heartbeat=said)
            listed = reply.workers.add(**events.pick(said, *_LISTED))
            listed.MergeFrom(type(listed)(**events.pick(said.host_info, *_LISTED)))
        if len(later) > size:
            reply.next_page_token = later[size - 1].worker_instance_key.encode()
        return reply

    return Read(run)


def count_workers(request: api.CountWorkersRequest) -> Read:
    return Read(
        lambda reader, now: api.CountWorkersResponse(count=len(_heartbeats(reader, request, now)))
    )


def describe_worker(request: api.DescribeWorkerRequest) -> Read:
    def run(reader: Reader, now: Instant) -> api.DescribeWorkerResponse:
        for said in _heartbeats(reader, request, now):
            if said.worker_instance_key == request.worker_instance_key:
                reply = api.DescribeWorkerResponse()
                reply.worker_info.worker_heartbeat.CopyFrom(said)
                return reply
        raise NotFound(f"there is no worker {request.worker_instance_key!r:.200}")

    return Read(run)
