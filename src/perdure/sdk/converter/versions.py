"""Reads a record whose class has gained or lost fields since the value was sent."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from perdure.sdk.converter.faults import Fault, OtherVersion
from perdure.sdk.converter.plans import Plan

Validate = Callable[[], Any]  # makes the record anew from its JSON, so that its hooks run


def check_dropped(json: Any, plan: Plan) -> None:
    """A field that this code lacks may be a newer caller's `dry_run=True`."""
    for name, key, default in plan.dropped:
        with suppress(LookupError, TypeError):
            if type(json[key]) is type(default) and json[key] == default:
                continue
        raise OtherVersion(
            f"{plan.layout.kind.__name__} was sent with a value for {name}, and has no such field "
            "here. Keep a field until the calls that set it have finished"
        )


def new_fields(validate: Validate, plan: Plan, state: dict[str, Any]) -> dict[str, Any]:
    """Their defaults, unless a hook of the class gives them other values."""
    layout = plan.layout
    defaults = {name: layout.defaults[name]() for name in plan.defaults}
    if not layout.has_hook:
        return defaults
    try:
        made = layout.state(validate())
    except Fault:
        return defaults
    # A factory's values differ by themselves.
    steady = (name for name in defaults if layout.defaults[name]() == defaults[name])
    filled = {name: made[name] for name in steady if name in made and made[name] != defaults[name]}
    _check_unchanged(plan, list(filled), made, state)
    return defaults | filled


def remake(validate: Validate, plan: Plan, state: dict[str, Any]) -> Any:
    """Adds to `state` what only validation can give."""
    try:
        remade = validate()
    except Fault as fault:
        raise OtherVersion(str(fault)) from None
    made = plan.layout.state(remade)
    _check_unchanged(plan, plan.derived, made, state)
    state.update({name: made[name] for name in (*plan.remade, *plan.derived) if name in made})
    return remade


def _check_unchanged(
    plan: Plan, new: list[str], made: dict[str, Any], state: dict[str, Any]
) -> None:
    fields = plan.layout.fields
    changed = (name for name in fields if name in state and made.get(name) != state[name])
    if new and (name := next(changed, None)):
        raise OtherVersion(
            f"{plan.layout.kind.__name__} was sent without {', '.join(new)}, and validating it "
            f"again would change {name}; give the new attribute a default that no hook changes"
        )
