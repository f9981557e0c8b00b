"""Whether a result that is given by hand fits what the activity's code declares."""

from collections.abc import Iterable
from typing import Any

from perdure.core.errors import InvalidArgument
from perdure.flows.contracts import Contract

_SHOWN_CHARACTERS = 300


def check(known: Iterable[Contract], type: str, queue: str, value: Any) -> None:
    """An activity that no native worker has registered takes any value."""
    named = sorted((one for one in known if one.name == type), key=lambda one: one.queue != queue)
    if not named:
        return
    # These are slow to import.
    from jsonschema import Draft202012Validator, FormatChecker, exceptions
    from referencing import Registry

    # With an empty registry, a schema's references are never fetched.
    validator = Draft202012Validator(
        named[0].result, registry=Registry(), format_checker=FormatChecker()
    )
    if misfit := exceptions.best_match(validator.iter_errors(value)):
        where = f"at {misfit.json_path}, " if misfit.absolute_path else ""
        why = f"{where}{misfit.message}"[-_SHOWN_CHARACTERS:]
        raise InvalidArgument(f"this does not fit the result type of {type}: {why}")
