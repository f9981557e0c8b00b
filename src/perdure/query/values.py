"""A literal of a filter, read as its field's type."""

import math
import re
from datetime import UTC, datetime, timedelta

from perdure.query.tree import Field, FilterError, Scalar

_EPOCH = datetime.fromtimestamp(0, UTC)
_UNITS = {"ns": 1e-3, "us": 1, "µs": 1, "ms": 1e3, "s": 1e6, "m": 6e7, "h": 3.6e9, "d": 8.64e10}
_AMOUNT = r"(\d{1,20}(?:\.\d{1,20})?)(ns|us|µs|ms|s|m|h|d)"
_EXPECTED = {
    "Datetime": "a time such as '2030-01-31T12:00:00Z'",
    "Duration": "a duration such as '1m30s'",
    "Int": "a whole number",
    "Double": "a number",
    "Bool": "true or false",
}


def convert(field: Field, literal: Scalar) -> Scalar:
    try:
        value = _convert(field.type, literal)
    except (ValueError, OverflowError):
        value = None
    if value is None or (isinstance(value, int) and not -(2**63) <= value < 2**63):
        expected = _EXPECTED.get(field.type, "text in quotes")
        raise FilterError(f"{field.name} needs {expected}, not {str(literal)[:100]!r}")
    return value


def _convert(type_name: str, literal: Scalar) -> Scalar | None:
    if isinstance(literal, bool):
        return literal if type_name == "Bool" else None
    match type_name, literal:
        case "Keyword" | "KeywordList" | "Text", str():
            return literal
        case "Datetime" | "Duration", int(nanoseconds):
            return nanoseconds // 1000
        case "Datetime", str(text):
            moment = datetime.fromisoformat(text)
            moment = moment.replace(tzinfo=moment.tzinfo or UTC)
            return (moment - _EPOCH) // timedelta(microseconds=1)
        case "Duration", str(text):
            return _duration(text)
        case "Int", int() | str():
            return int(literal)
        case "Double", _ if math.isfinite(float(literal)):
            return float(literal)
        case "Bool", str(text):
            return {"true": True, "false": False}.get(text.lower())
    return None


def _duration(text: str) -> int | None:
    if clock := re.fullmatch(r"(\d+):([0-5]\d):([0-5]\d)", text):
        text = "{}h{}m{}s".format(*clock.groups())
    if not re.fullmatch(f"(?:{_AMOUNT})+", text):
        return None
    return round(sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_AMOUNT, text)))
