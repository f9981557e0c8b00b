"""Describing and listing Temporal's Worker Deployments."""

import functools
from typing import Any

from temporalio.api.common.v1 import Payload
from temporalio.api.workflowservice import v1 as api

from perdure.core.builds.state import Build, Deployment, older_form, version_fields
from perdure.core.errors import NotFound
from perdure.core.namespace import BuildState, Namespace
from perdure.core.time import Instant, timestamp
from perdure.core.workflow import versioning
from perdure.core.workflow.state import Workflow
from perdure.engine import Read, Reader
from perdure.service import listing, lookup
from perdure.service.workers import queue_views


def token_of(deployment: Deployment) -> bytes:
    return b"%d.%d" % (deployment.created_at, deployment.changes)


def ramp_target(ramping: str, deployment: Deployment) -> str:
    return older_form(ramping) if ramping or deployment.unversioned_percent else ""


def routed(namespace: Namespace, deployment: str) -> tuple[str, str]:
    """The names of its current and its ramping version. Either may be empty."""
    own = {
        name: state
        for name, state in namespace.builds.items()
        if not state.is_native and version_fields(name)["deployment_name"] == deployment
    }
    current = next((name for name in own if own[name].promoted_at), "")
    return current, next((name for name in own if own[name].percent is not None), "")


def has_pinned_runs(reader: Reader, build: Build) -> bool:
    """Those that upgrade by themselves do not need it."""
    namespace, key = build.key[1], 0
    while rows := reader.runs_after(namespace, build.name, key, 500):
        for name, key in rows:
            if name != build.name:
                return False
            if (run := reader.load(Workflow, key)) and run.bound_to() == build.name:
                return True
    return False


def not_found(what: str, name: str) -> NotFound:
    return NotFound(f"no {what} found with the name {name!r}; does it have pollers?")


def _about(reader: Reader, namespace: Namespace, build: Build, now: Instant) -> dict[str, Any]:
    """What a version's summary and its description have in common."""
    state = namespace.builds.get(build.name, BuildState(0))
    about: dict[str, Any] = {
        "version": older_form(build.name),
        "deployment_version": version_fields(build.name),
        "create_time": timestamp(build.created_at),
        "current_since_time": timestamp(state.promoted_at),
        "ramping_since_time": timestamp(0 if state.percent is None else state.since),
        "first_activation_time": timestamp(build.activated_at),
        "last_current_time": timestamp(build.current_at),
        "last_deactivation_time": timestamp(build.deactivated_at),
    }
    if state.promoted_at or state.percent is not None:
        status = "CURRENT" if state.promoted_at else "RAMPING"
    elif build.activated_at:
        status = "DRAINING" if has_pinned_runs(reader, build) else "DRAINED"
        about["drainage_info"] = {
            "status": f"VERSION_DRAINAGE_STATUS_{status}",
            "last_changed_time": timestamp(build.deactivated_at),
            "last_checked_time": timestamp(now),
        }
    else:
        status = "INACTIVE" if build.queues else "CREATED"
    return about | {"status": f"WORKER_DEPLOYMENT_VERSION_STATUS_{status}"}


def _summary(reader: Reader, namespace: Namespace, now: Instant, build: Build) -> dict[str, Any]:
    about = _about(reader, namespace, build, now)
    about["drainage_status"] = about.get("drainage_info", {}).get("status")
    return about | {"routing_update_time": timestamp(build.rerouted_at)}


def _routing(namespace: Namespace, deployment: Deployment) -> dict[str, Any]:
    current, ramping = routed(namespace, deployment.key[2])
    return {
        "current_version": older_form(current),
        "current_deployment_version": version_fields(current) if current else None,
        "ramping_version": ramp_target(ramping, deployment),
        "ramping_deployment_version": version_fields(ramping) if ramping else None,
        "ramping_version_percentage": namespace.builds[ramping].percent
        if ramping
        else deployment.unversioned_percent,
        "current_version_changed_time": timestamp(deployment.current_changed_at),
        "ramping_version_changed_time": timestamp(deployment.ramp_changed_at),
        "ramping_version_percentage_changed_time": timestamp(deployment.percent_changed_at),
        "revision_number": deployment.revision,
    }


def _versions(builds: list[Build], deployment: Deployment) -> list[Build]:
    own = [build for build in builds if build.deployment == deployment.key[2]]
    return sorted(own, key=lambda build: -build.created_at)


def describe_deployment(request: api.DescribeWorkerDeploymentRequest) -> Read:
    name = versioning.check_deployment(request.deployment_name)

    def run(reader: Reader, now: Instant) -> api.DescribeWorkerDeploymentResponse:
        namespace = lookup.read_namespace(reader, request.namespace)
        if not (deployment := reader.load(Deployment, Deployment.key_for(namespace.key, name))):
            raise not_found("Worker Deployment", name)
        versions = _versions(reader.load_all(Build, namespace.key), deployment)
        info: Any = {
            "name": name,
            "version_summaries": [_summary(reader, namespace, now, one) for one in versions],
            "create_time": timestamp(deployment.created_at),
            "routing_config": _routing(namespace, deployment),
            "last_modifier_identity": deployment.modifier,
            "manager_identity": deployment.manager,
            "routing_config_update_state": "ROUTING_CONFIG_UPDATE_STATE_COMPLETED",
        }
        return api.DescribeWorkerDeploymentResponse(
            conflict_token=token_of(deployment), worker_deployment_info=info
        )

    return Read(run)


def list_deployments(request: api.ListWorkerDeploymentsRequest) -> Read:
    size, token = listing.page_size(request.page_size), request.next_page_token

    def run(reader: Reader, now: Instant) -> api.ListWorkerDeploymentsResponse:
        namespace = lookup.read_namespace(reader, request.namespace)
        builds = reader.load_all(Build, namespace.key)
        later = [d for d in reader.load_all(Deployment, namespace.key) if d.key[2].encode() > token]
        summary = functools.partial(_summary, reader, namespace, now)
        reply = api.ListWorkerDeploymentsResponse()
        for deployment in later[:size]:
            versions = {build.name: build for build in _versions(builds, deployment)}
            names = next(iter(versions), ""), *routed(namespace, deployment.key[2])
            roles = zip(("latest", "current", "ramping"), names, strict=True)
            reply.worker_deployments.add(
                name=deployment.key[2],
                create_time=timestamp(deployment.created_at),
                routing_config=_routing(namespace, deployment),
                **{f"{role}_version_summary": summary(versions[n]) for role, n in roles if n},
            )
        reply.next_page_token = later[size - 1].key[2].encode() if len(later) > size else b""
        return reply

    return Read(run)


def metadata_of(build: Build) -> Any:
    return {"entries": {key: Payload.FromString(one) for key, one in build.metadata.items()}}


def describe_version(request: api.DescribeWorkerDeploymentVersionRequest) -> Read:
    name = versioning.read_version(request.deployment_version, request.version)

    def run(reader: Reader, now: Instant) -> api.DescribeWorkerDeploymentVersionResponse:
        namespace = lookup.read_namespace(reader, request.namespace)
        build = reader.load(Build, Build.key_for(namespace.key, name))
        if build is None or not build.deployment:
            raise not_found("Worker Deployment Version", name)
        own = [{"name": queue, "type": type} for queue, type in build.queues]
        info: Any = _about(reader, namespace, build, now) | {
            "deployment_name": build.deployment,
            "routing_changed_time": timestamp(build.rerouted_at),
            "ramp_percentage": namespace.builds.get(name, BuildState(0)).percent,
            "task_queue_infos": own,
            "metadata": metadata_of(build) if build.metadata else None,
            "last_modifier_identity": build.modifier,
        }
        reply = api.DescribeWorkerDeploymentVersionResponse(worker_deployment_version_info=info)
        for one in own:
            entry = reply.version_task_queues.add(**one)
            if request.report_task_queue_stats:
                key = namespace.key, entry.name, entry.type
                queue_views.fill_stats(entry, reader, key, now, name)
        return reply

    return Read(run)
