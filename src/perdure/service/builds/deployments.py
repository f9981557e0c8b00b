"""Changes to Temporal's Worker Deployments."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace
from temporalio.api.workflowservice import v1 as api

from perdure.core import limits
from perdure.core.builds import registry
from perdure.core.builds.state import (
    UNVERSIONED,
    Build,
    Deployment,
    older_form,
    version_fields,
    version_name,
)
from perdure.core.errors import AlreadyExists, InvalidArgument, Unimplemented, WrongState
from perdure.core.queue import POLLER_MEMORY
from perdure.core.workflow import versioning
from perdure.engine import Batch, Operation
from perdure.service import lookup
from perdure.service.builds import deployment_views as views
from perdure.service.workers import queues, versions

_METADATA_BYTES = 256 * 1024


def _operation(request: Any, step: Callable[[Batch], Any]) -> Operation:
    limits.check_text("identity", request.identity)

    def checked(batch: Batch) -> Any:
        lookup.namespace(batch, request.namespace)
        return step(batch)

    return Operation(checked)


def _deployment(batch: Batch, request: Any, name: str, *, is_managed: bool = True) -> Deployment:
    """If the caller may change it."""
    found = batch.get(Deployment, Deployment.key_for(request.namespace, name))
    if found is None:
        raise views.not_found("Worker Deployment", name)
    if getattr(request, "conflict_token", b"") not in (b"", views.token_of(found)):
        raise WrongState("conflict token mismatch: the deployment has changed since it was read")
    if is_managed and found.manager not in ("", request.identity):
        raise WrongState(f"ManagerIdentity {found.manager!r} is set, and is not the caller's")
    return found


def _save(batch: Batch, deployment: Deployment, identity: str, **changes: Any) -> bytes:
    batch.put(
        after := replace(deployment, changes=deployment.changes + 1, modifier=identity, **changes)
    )
    return views.token_of(after)


def _version(batch: Batch, namespace: str, name: str) -> Build:
    build = batch.get(Build, Build.key_for(namespace, name))
    if build is None or not build.deployment:
        raise views.not_found("Worker Deployment Version", name)
    return build


def create_deployment(request: api.CreateWorkerDeploymentRequest) -> Operation:
    key = Deployment.key_for(
        request.namespace, versioning.check_deployment(request.deployment_name)
    )
    request_id = limits.check_text("request id", request.request_id)
    if "." in key[2] or key[2].startswith("__"):
        raise InvalidArgument("a deployment's name cannot contain '.', or begin with '__'")

    def step(batch: Batch) -> api.CreateWorkerDeploymentResponse:
        if (found := batch.get(Deployment, key)) is None:
            batch.put(found := Deployment(key, batch.now, request_id, modifier=request.identity))
        elif not request_id or found.request_id != request_id:
            raise AlreadyExists(f"the Worker Deployment {key[2]!r} already exists")
        return api.CreateWorkerDeploymentResponse(conflict_token=views.token_of(found))

    return _operation(request, step)


def create_version(request: api.CreateWorkerDeploymentVersionRequest) -> Operation:
    name = versioning.read_version(request.deployment_version)
    request_id = limits.check_text("request id", request.request_id)
    if request.compute_config.ByteSize():
        raise Unimplemented(
            "Perdure does not implement compute settings, since it starts no workers"
        )

    def step(batch: Batch) -> api.CreateWorkerDeploymentVersionResponse:
        _deployment(batch, request, request.deployment_version.deployment_name, is_managed=False)
        if (found := batch.get(Build, Build.key_for(request.namespace, name))) is None:
            build = versions.register(batch, request.namespace, name)
            batch.put(replace(build, request_id=request_id, modifier=request.identity))
        elif not request_id or found.request_id != request_id:
            raise AlreadyExists(f"the Worker Deployment Version {name!r} already exists")
        return api.CreateWorkerDeploymentVersionResponse()

    return _operation(request, step)


def _asked_version(request: Any) -> str:
    """Empty for none."""
    deployment = versioning.check_deployment(request.deployment_name)
    build_id = request.build_id or request.version.removeprefix(f"{deployment}.")
    if build_id in ("", UNVERSIONED):
        return ""
    return version_name(deployment, registry.check_name(build_id, "build id"))


def _routing(batch: Batch, request: Any, name: str) -> tuple[Deployment, str, str]:
    """With its current and its ramping version, once it is checked that `name` can have work."""
    if name and request.allow_no_pollers:
        versions.register(batch, request.namespace, name)
    deployment = _deployment(batch, request, request.deployment_name)
    current, ramping = views.routed(lookup.namespace(batch, request.namespace), deployment.key[2])
    build = _version(batch, request.namespace, name) if name else None
    if build and current and not request.ignore_missing_task_queues:
        for queue in set(_version(batch, request.namespace, current).queues) - set(build.queues):
            if queues.is_in_use(batch, (request.namespace, *queue)):
                raise WrongState(f"the version {name} lacks the active task queue {queue[0]!r}")
    return deployment, current, ramping


def _route(batch: Batch, request: Any, name: str, percent: float | None, is_current: bool) -> None:
    build, now = _version(batch, request.namespace, name), batch.now
    is_active = is_current or percent is not None
    batch.put(
        replace(
            build,
            modifier=request.identity,
            rerouted_at=now,
            activated_at=build.activated_at or now,
            current_at=now if is_current else build.current_at,
            deactivated_at=0 if is_active else now,
        )
    )
    registry.change(batch, build, since=now, promoted_at=now * is_current, percent=percent)


def _ramp_to_unversioned(batch: Batch, request: Any, current: str, percent: float) -> None:
    if current:
        build = _version(batch, request.namespace, current)
        registry.change(batch, build, unversioned_percent=percent)


def set_current(request: api.SetWorkerDeploymentCurrentVersionRequest) -> Operation:
    name = _asked_version(request)

    def step(batch: Batch) -> api.SetWorkerDeploymentCurrentVersionResponse:
        deployment, current, ramping = _routing(batch, request, name)
        token = views.token_of(deployment)
        if name != current:
            for one in filter(None, (current, name)):
                _route(batch, request, one, None, one == name)
            changes: dict[str, Any] = {"revision": deployment.revision + 1}
            changes["current_changed_at"] = batch.now
            changes["unversioned_percent"] = deployment.unversioned_percent if name else 0
            _ramp_to_unversioned(batch, request, name, changes["unversioned_percent"])
            if name == ramping and (name or deployment.unversioned_percent):
                changes |= {"ramp_changed_at": batch.now, "percent_changed_at": batch.now}
            token = _save(batch, deployment, request.identity, **changes)
        return api.SetWorkerDeploymentCurrentVersionResponse(
            conflict_token=token, **_previous(current, older_form(current))
        )

    return _operation(request, step)


def _previous(name: str, older_form: str) -> dict[str, Any]:
    version = version_fields(name) if name else None
    return {"previous_version": older_form, "previous_deployment_version": version}


def set_ramping(request: api.SetWorkerDeploymentRampingVersionRequest) -> Operation:
    name, percent = _asked_version(request), round(request.percentage, 2)
    if not 0 <= percent <= 100:
        raise InvalidArgument("Percentage must be between 0 and 100 (inclusive)")
    unversioned = 0 if name else percent

    def step(batch: Batch) -> api.SetWorkerDeploymentRampingVersionResponse:
        deployment, current, ramping = _routing(batch, request, name)
        if name == current and (name or unversioned):
            raise WrongState(f"requested ramping version {name or UNVERSIONED} is already current")
        states = lookup.namespace(batch, request.namespace).builds
        before = states[ramping].percent if ramping else deployment.unversioned_percent
        token = views.token_of(deployment)
        if (name, percent) != (ramping, before):
            for one in filter(None, dict.fromkeys((ramping, name))):
                _route(batch, request, one, percent if one == name else None, False)
            changes = {"revision": deployment.revision + 1, "percent_changed_at": batch.now}
            if name != ramping or bool(unversioned) != bool(deployment.unversioned_percent):
                changes["ramp_changed_at"] = batch.now
            _ramp_to_unversioned(batch, request, current, unversioned)
            token = _save(
                batch, deployment, request.identity, unversioned_percent=unversioned, **changes
            )
        return api.SetWorkerDeploymentRampingVersionResponse(
            conflict_token=token,
            previous_percentage=before or 0,
            **_previous(ramping, views.ramp_target(ramping, deployment)),
        )

    return _operation(request, step)


def set_manager(request: api.SetWorkerDeploymentManagerRequest) -> Operation:
    name = versioning.check_deployment(request.deployment_name)
    if request.WhichOneof("new_manager_identity") is None:
        raise InvalidArgument("give either a manager's identity, or self")
    manager = request.identity if request.self else request.manager_identity
    limits.check_text("manager identity", manager)

    def step(batch: Batch) -> api.SetWorkerDeploymentManagerResponse:
        deployment = _deployment(batch, request, name, is_managed=False)
        return api.SetWorkerDeploymentManagerResponse(
            conflict_token=_save(batch, deployment, request.identity, manager=manager),
            previous_manager_identity=deployment.manager,
        )

    return _operation(request, step)


def update_metadata(request: api.UpdateWorkerDeploymentVersionMetadataRequest) -> Operation:
    name = versioning.read_version(request.deployment_version, request.version)
    added = {key: payload.SerializeToString() for key, payload in request.upsert_entries.items()}

    def step(batch: Batch) -> api.UpdateWorkerDeploymentVersionMetadataResponse:
        build, removed = _version(batch, request.namespace, name), set(request.remove_entries)
        entries = {k: v for k, v in (build.metadata | added).items() if k not in removed}
        size = sum(len(key) + len(value) for key, value in entries.items())
        limits.check_size("a version's metadata", size, _METADATA_BYTES)
        batch.put(build := replace(build, metadata=entries, modifier=request.identity))
        return api.UpdateWorkerDeploymentVersionMetadataResponse(metadata=views.metadata_of(build))

    return _operation(request, step)


def delete_version(request: api.DeleteWorkerDeploymentVersionRequest) -> Operation:
    name = versioning.read_version(request.deployment_version, request.version)

    def step(batch: Batch) -> api.DeleteWorkerDeploymentVersionResponse:
        build = batch.get(Build, Build.key_for(request.namespace, name))
        if build is not None and build.deployment:
            deployment = _deployment(batch, request, build.deployment)
            if name in lookup.namespace(batch, request.namespace).builds:
                raise WrongState("the version cannot be deleted since it is current or ramping")
            if build.queues and batch.now - build.polled_at < POLLER_MEMORY:
                raise WrongState("the version cannot be deleted since it has active pollers")
            if not request.skip_drainage and views.has_pinned_runs(batch.read(), build):
                raise WrongState("the version cannot be deleted since it is draining")
            batch.remove(build)
            _save(batch, deployment, request.identity)
        return api.DeleteWorkerDeploymentVersionResponse()

    return _operation(request, step)


def delete_deployment(request: api.DeleteWorkerDeploymentRequest) -> Operation:
    name = versioning.check_deployment(request.deployment_name)

    def step(batch: Batch) -> api.DeleteWorkerDeploymentResponse:
        if found := batch.get(Deployment, Deployment.key_for(request.namespace, name)):
            if any(build.deployment == name for build in batch.all(Build, request.namespace)):
                raise WrongState("the deployment has versions, so it cannot be deleted")
            batch.remove(found)
        return api.DeleteWorkerDeploymentResponse()

    return _operation(request, step)
