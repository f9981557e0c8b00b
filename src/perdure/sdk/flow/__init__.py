"""What the code that is generated from flows calls, beside the SDK itself."""

from perdure.sdk.flow.concurrency import all_of, each, first_of, together
from perdure.sdk.flow.functions import join, keys, number, numbers, replace, rounded, text, total
from perdure.sdk.flow.functions import values_of as values
from perdure.sdk.flow.steps import bounded, handle, items, note, or_default, wait
from perdure.sdk.flow.trace import CALL_FAILURES, FAILURES, traced

__all__ = [
    "CALL_FAILURES",
    "FAILURES",
    "all_of",
    "bounded",
    "each",
    "first_of",
    "handle",
    "items",
    "join",
    "keys",
    "note",
    "number",
    "numbers",
    "or_default",
    "replace",
    "rounded",
    "text",
    "together",
    "total",
    "traced",
    "values",
    "wait",
]
