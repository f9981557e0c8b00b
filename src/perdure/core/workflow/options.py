"""Changing an open run's options: its priority, and its versioning override."""

from typing import Any

from msgspec.structs import replace
from temporalio.api.workflow.v1 import VersioningOverride, WorkflowExecutionOptions

from perdure.core.errors import InvalidArgument, Unimplemented, WrongState
from perdure.core.options import read_priority
from perdure.core.workflow import moves, outside, system_attributes, versioning
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Workflow

_OF_PRIORITY = {
    "prioritykey": "key",
    "fairnesskey": "fairness_key",
    "fairnessweight": "fairness_weight",
}


class Change:
    """From a message with `workflow_execution_options` and `update_mask`."""

    def __init__(self, asked: Any, identity: str) -> None:
        self._identity, options = identity, asked.workflow_execution_options
        self._override: VersioningOverride | None = None
        self._priority: dict[str, Any] = {}
        if not asked.update_mask.paths:
            raise InvalidArgument("the update mask names no option")
        for path in asked.update_mask.paths:
            option, _, part = path.replace("_", "").lower().partition(".")
            if option == "versioningoverride":
                self._override = options.versioning_override
            elif option == "priority" and (not part or part in _OF_PRIORITY):
                given = read_priority(options.priority)
                names = [_OF_PRIORITY[part]] if part else _OF_PRIORITY.values()
                self._priority |= {name: getattr(given, name) for name in names}
            elif option == "timeskippingconfig":
                raise Unimplemented("Perdure does not implement time skipping")
            else:
                raise InvalidArgument(f"update mask: {path!r:.100} is no option of a workflow")

    def apply(self, run: Run) -> None:
        outside.check_open(state := run.state)
        fields: dict[str, Any] = {}
        if (priority := replace(state.priority, **self._priority)) != state.priority:
            state.priority, fields["priority"] = priority, priority.to_proto() or {}
        if self._override is not None and (override := self._read(run)) != state.override:
            moves.override(run, override)
            system_attributes.note_version(state)
            fields["versioning_override"] = versioning.override_of(override)
            fields["unset_versioning_override"] = not override
        if fields:
            run.receive(
                "workflow_execution_options_updated", 0, (), identity=self._identity, **fields
            )

    def _read(self, run: Run) -> str:
        state, given = run.state, self._override
        assert given is not None
        if state.previous_started_id and not state.is_foreign:
            raise WrongState(f"{state.id} is on Perdure's own SDK; use `perdure workflow move`")
        if given.HasField("pinned") and not given.pinned.HasField("version"):
            if not state.bound_to():
                raise WrongState(f"{state.id} is not pinned, so the override must name a version")
            return state.bound_to()
        override = versioning.read_override(given)
        versioning.check_override(run.records, state.namespace, override, state.queue)
        return override


def of(state: Workflow) -> WorkflowExecutionOptions:
    is_native = state.previous_started_id and not state.is_foreign
    override = None if is_native else versioning.override_of(state.override)
    return WorkflowExecutionOptions(
        versioning_override=override, priority=state.priority.to_proto()
    )
