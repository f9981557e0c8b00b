"""Temporal's worker versioning, in terms of a run's build and its override."""

from typing import Any

from temporalio.api.enums.v1 import ContinueAsNewVersioningBehavior as Initial
from temporalio.api.enums.v1 import VersioningBehavior as Behavior
from temporalio.api.workflow.v1 import VersioningOverride

from perdure.core.builds import registry
from perdure.core.builds.state import Build, version_fields, version_name
from perdure.core.errors import InvalidArgument, Unimplemented, WrongState
from perdure.core.record import WORKFLOW_QUEUE
from perdure.core.records import Records
from perdure.core.workflow.state import ANY_BUILD, Workflow

PINNED, AUTO_UPGRADE = (
    Behavior.VERSIONING_BEHAVIOR_PINNED,
    Behavior.VERSIONING_BEHAVIOR_AUTO_UPGRADE,
)
USE_RAMP = Initial.CONTINUE_AS_NEW_VERSIONING_BEHAVIOR_USE_RAMPING_VERSION
_PINNED_OVERRIDE = VersioningOverride.PINNED_OVERRIDE_BEHAVIOR_PINNED


def read_version(version: Any, older_form: str = "") -> str:
    """The name of its build. The older form is "deployment.build id"."""
    deployment, build_id = version.deployment_name, version.build_id
    if older_form and not (deployment or build_id):
        deployment, _, build_id = older_form.partition(".")
    return version_name(check_deployment(deployment), registry.check_name(build_id, "build id"))


def check_deployment(name: str) -> str:
    if ":" in registry.check_name(name, "deployment name"):
        raise InvalidArgument("a deployment's name cannot contain ':'")
    return name


def read_override(given: VersioningOverride) -> str:
    if given.HasField("one_time"):
        raise Unimplemented("Perdure does not implement a one-time versioning override")
    if given.HasField("pinned") or given.behavior == PINNED:
        return read_version(given.pinned.version, given.pinned_version)
    return ANY_BUILD if given.auto_upgrade or given.behavior == AUTO_UPGRADE else ""


def override_of(override: str) -> VersioningOverride | None:
    if override == ANY_BUILD:
        return VersioningOverride(auto_upgrade=True)
    pinned: Any = {"behavior": _PINNED_OVERRIDE, "version": version_fields(override)}
    return VersioningOverride(pinned=pinned) if override else None


def _has_queue(records: Records, namespace: str, name: str, queue: str) -> bool:
    build = records.get(Build, Build.key_for(namespace, name))
    return build is not None and (queue, WORKFLOW_QUEUE) in build.queues


def check_override(records: Records, namespace: str, override: str, queue: str) -> None:
    if override not in ("", ANY_BUILD) and not _has_queue(records, namespace, override, queue):
        raise WrongState(f"Pinned version '{override}' is not present in task queue '{queue}'")


def pass_on(records: Records, state: Workflow, start: Any, *, with_version: bool) -> None:
    """To the first event of a child, or of the run that follows, if the version has its queue."""
    queue, bound = start.task_queue.name, state.bound_to()
    if not (bound and _has_queue(records, state.namespace, bound, queue)):
        return
    if override := override_of(state.override):
        start.versioning_override.CopyFrom(override)
    if with_version and state.is_pinned:
        start.inherited_pinned_version.deployment_name = version_fields(bound)["deployment_name"]
        start.inherited_pinned_version.build_id = version_fields(bound)["build_id"]


def inherit(state: Workflow, start: Any) -> None:
    if start.HasField("versioning_override"):
        state.override = read_override(start.versioning_override)
    if start.HasField("inherited_pinned_version"):
        state.build, state.is_pinned = read_version(start.inherited_pinned_version), True
        state.is_foreign = True


def describe(state: Workflow) -> dict[str, Any]:
    """The fields of a WorkflowExecutionInfo."""
    if state.previous_started_id and not state.is_foreign:
        return {}
    info: dict[str, Any] = {"versioning_override": override_of(state.override)}
    deployment = version_fields(state.bound_to() or state.build)["deployment_name"]
    if not state.build:
        return (
            {"versioning_info": info, "worker_deployment_name": deployment}
            if state.override
            else {}
        )
    info["deployment_version"] = version = version_fields(state.build)
    info["version"] = ".".join(version.values())
    info["behavior"] = PINNED if state.is_pinned else AUTO_UPGRADE
    return {"versioning_info": info, "worker_deployment_name": deployment}
