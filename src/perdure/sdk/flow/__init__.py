"""What the code that is generated from flows calls, beside the SDK itself."""

from perdure.sdk.flow.concurrency import all_of, each, first_of
from perdure.sdk.flow.functions import (
    join,
    keys,
    number,
    numbers,
    replace,
    rounded,
    searched,
    sized,
    split,
    text,
    total,
)
from perdure.sdk.flow.functions import values_of as values
from perdure.sdk.flow.steps import (
    Collected,
    again,
    block,
    bounded,
    call,
    checked,
    handle,
    items,
    loop,
    note,
    or_default,
    show,
    wait,
)
from perdure.sdk.flow.trace import CALL_FAILURES, FAILURES, traced
from perdure.sdk.workflow.mapping import together

__all__ = [
    "CALL_FAILURES",
    "FAILURES",
    "Collected",
    "again",
    "all_of",
    "block",
    "bounded",
    "call",
    "checked",
    "each",
    "first_of",
    "handle",
    "items",
    "join",
    "keys",
    "loop",
    "note",
    "number",
    "numbers",
    "or_default",
    "replace",
    "rounded",
    "searched",
    "show",
    "sized",
    "split",
    "text",
    "together",
    "total",
    "traced",
    "values",
    "wait",
]
