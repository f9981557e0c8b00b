"""A workflow's own changes to its memo and its search attributes. Replay does not compare them."""

from collections.abc import Mapping
from typing import Any

from temporalio.api.command.v1 import Command
from temporalio.api.enums.v1 import CommandType

from perdure.core.workflow import properties
from perdure.sdk.definitions import labels
from perdure.sdk.workflow.run import Run, current_run


def set_search_attributes(values: Mapping[str, Any] | None = None, /, **named: Any) -> None:
    """By name, in a dict or as keywords. None removes one, and those that are not named stay."""
    run = current_run("perdure.set_search_attributes()")
    if changes := _change(run, "search_attributes", values, named):
        command = Command(command_type=CommandType.COMMAND_TYPE_UPSERT_WORKFLOW_SEARCH_ATTRIBUTES)
        command.upsert_workflow_search_attributes_command_attributes.search_attributes.CopyFrom(
            changes
        )
        run.notes.append(command)


def set_memo(values: Mapping[str, Any] | None = None, /, **named: Any) -> None:
    """As `set_search_attributes`, for values that lists need not filter by."""
    run = current_run("perdure.set_memo()")
    if changes := _change(run, "memo", values, named):
        command = Command(command_type=CommandType.COMMAND_TYPE_MODIFY_WORKFLOW_PROPERTIES)
        command.modify_workflow_properties_command_attributes.upserted_memo.CopyFrom(changes)
        run.notes.append(command)


def _change(run: Run, option: str, values: Mapping[str, Any] | None, named: dict[str, Any]) -> Any:
    """Gives the changes, if the engine is to be told of them."""
    run.check_writable()
    for given in (values or {}, named):
        labels.check(option, given)
    changes = labels.fields({option: {**(values or {}), **named}}).get(option)
    if changes is not None:
        run.labels[option] = properties.merge(of(run, option), changes)
    return None if run.is_replaying else changes


def of(run: Run, option: str) -> Any:
    """As it now stands."""
    if option in run.labels:
        return run.labels[option]
    return labels.merged(
        getattr(run.first_event.workflow_execution_started_event_attributes, option), None
    )
