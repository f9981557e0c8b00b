"""Search attributes that the engine keeps up to date, under Temporal's names for them."""

import re
from collections.abc import Iterable

import msgspec
from temporalio.api.common.v1 import Payloads, SearchAttributes

from perdure.core import value_store
from perdure.core.builds.state import version_fields
from perdure.core.records import Records
from perdure.core.search_attributes import TYPE_NAMES
from perdure.core.workflow import compact
from perdure.core.workflow.compact import Event
from perdure.core.workflow.state import Workflow

PAUSE_INFO = "TemporalPauseInfo"
BUILD_IDS = "BuildIds"
PROBLEMS = "TemporalReportedProblems"

_USED_VERSIONS = "TemporalUsedWorkerDeploymentVersions"
_DEPLOYMENT, _VERSION = "TemporalWorkerDeployment", "TemporalWorkerDeploymentVersion"
_BEHAVIOR = "TemporalWorkflowVersioningBehavior"
_EXTERNAL_COUNT, _EXTERNAL_BYTES = (
    "TemporalExternalPayloadCount",
    "TemporalExternalPayloadSizeBytes",
)
# Those that no caller may set, each with its IndexedValueType.
READ_ONLY = {
    _USED_VERSIONS: 7,
    _DEPLOYMENT: 2,
    _VERSION: 2,
    _BEHAVIOR: 2,
    _EXTERNAL_COUNT: 3,
    _EXTERNAL_BYTES: 3,
}

_MOST_BUILDS = 20
_EXTERNAL = re.compile(rb"\x1a[\x02-\x0b]\x08")  # how a payload's `external_payloads` begins
_FAILURES_OF_A_PROBLEM = 5  # in a row


def _get(state: Workflow, name: str) -> list[str]:
    payload = SearchAttributes.FromString(state.system_attributes).indexed_fields.get(name)
    return msgspec.json.decode(payload.data, type=list[str]) if payload else []


def _set(state: Workflow, name: str, value: list[str] | str | int) -> None:
    attributes = SearchAttributes.FromString(state.system_attributes)
    attributes.indexed_fields.pop(name, None)
    if value:
        payload = attributes.indexed_fields[name]
        payload.metadata.update(
            encoding=b"json/plain", type=TYPE_NAMES[READ_ONLY.get(name, 7)].encode()
        )
        payload.data = msgspec.json.encode(value)
    state.system_attributes = attributes.SerializeToString(deterministic=True)


def note_pauses(records: Records, state: Workflow) -> None:
    entries = []
    if state.pause is not None:
        entries = [
            f"Workflow:{state.id}",
            *[f"Reason:{state.pause.reason}"] * bool(state.pause.reason),
        ]
    steps = records.activities_of(state.key, only_open=True) if state.activities else ()
    types = sorted({step.type for step in steps if step.is_paused()})
    _set(state, PAUSE_INFO, entries + [f"property:activityType={type}" for type in types])


def note_build(state: Workflow, build_id: str) -> None:
    """It begins pinned, or a worker on one of Temporal's SDKs has completed a task."""
    if (state.build, state.bound_to(), build_id) == state.noted_build:
        return
    state.noted_build = state.build, state.bound_to(), build_id
    entries = [one for one in _get(state, BUILD_IDS) if not one.startswith("pinned:")]
    if state.build:
        _add(state, _USED_VERSIONS, _get(state, _USED_VERSIONS), [state.build])
    elif not state.bound_to():
        entries += [
            "unversioned",
            *[f"unversioned:{build_id:.255}".replace("\0", "")] * bool(build_id),
        ]
    _add(state, BUILD_IDS, entries, [f"pinned:{state.bound_to()}"] * bool(state.bound_to()))
    note_version(state)


def _add(state: Workflow, name: str, old: list[str], new: list[str]) -> None:
    _set(state, name, list(dict.fromkeys(old + new))[-_MOST_BUILDS:])


def note_version(state: Workflow) -> None:
    version = state.bound_to() or state.build
    _set(state, _VERSION, version)
    _set(state, _DEPLOYMENT, version_fields(version)["deployment_name"])
    _set(state, _BEHAVIOR, version and ("Pinned" if state.bound_to() else "AutoUpgrade"))


def note_external_payloads(state: Workflow, added: Iterable[Event], encoded: bytes) -> None:
    """Values that an SDK keeps in outside storage. `encoded` has the events, for a quick look."""
    if not _EXTERNAL.search(encoded):
        return
    for event in added:
        for _, value in compact.attributes_of(event).ListFields():
            if isinstance(value, Payloads) and not value_store.is_reference(value):
                sizes = [x.size_bytes for one in value.payloads for x in one.external_payloads]
                count, size = state.external_payloads
                state.external_payloads = (
                    count + len(sizes),
                    min(size + sum(map(abs, sizes)), 2**62),
                )
    _set(state, _EXTERNAL_COUNT, state.external_payloads[0])
    _set(state, _EXTERNAL_BYTES, state.external_payloads[1])


def note_failed_task(state: Workflow, category: str, cause: str) -> None:
    state.failed_tasks += 1
    if state.failed_tasks >= _FAILURES_OF_A_PROBLEM:
        _set(state, PROBLEMS, [f"category={category}", f"cause={category}Cause{cause}"])


def note_recovery(state: Workflow) -> None:
    state.failed_tasks = 0
    _set(state, PROBLEMS, [])


def note_close(state: Workflow) -> None:
    _set(state, PAUSE_INFO, [])
