"""Flow files to documents and back. A file that cannot be read is told by step and field."""

import json
import math
import re
from typing import Any

import msgspec

from perdure.flows.document import MOST_BYTES, MOST_DEPTH, MOST_STEPS, Flow, Parallel, Step, walk
from perdure.flows.problems import BadFlow, Problem

MOST_FILE_BYTES = 16 * MOST_BYTES  # leaves room for indentation, and for UTF-16
_PATH_PART = re.compile(r"\.(\$?\w+)|\[(\d+)\]")
_MOST_JSON_DEPTH = 4 * MOST_DEPTH


def read(source: bytes | str) -> Flow:
    if len(source) > MOST_FILE_BYTES:
        raise _bad(f"a flow is at most {MOST_BYTES:,} bytes")
    data = parse_json(source)
    if isinstance(data, dict) and isinstance(data.get("format"), int) and data["format"] > 1:
        raise BadFlow([Problem("", "format", "this flow is from a newer Perdure; upgrade")])
    try:
        flow = msgspec.convert(data, Flow)
    except msgspec.ValidationError as error:
        raise BadFlow([_locate(str(error), data)]) from None
    if len(msgspec.json.encode(flow)) > MOST_BYTES:
        raise _bad(f"a flow is at most {MOST_BYTES:,} bytes")
    _check_depth(flow.steps, 1)
    ids: set[str] = set()
    for step in walk(flow.steps):
        if step.id in ids:
            raise BadFlow([Problem(step.id, "id", "two steps have this id")])
        ids.add(step.id)
    lanes = sum(len(step.lanes) for step in walk(flow.steps) if isinstance(step, Parallel))
    if len(ids) + lanes > MOST_STEPS:
        raise _bad(
            f"a flow has at most {MOST_STEPS:,} steps and lanes; move some into a child flow"
        )
    return flow


def write(flow: Flow) -> str:
    """One field a line, in a fixed order and without defaults, so that diffs are small."""
    data = json.loads(msgspec.json.encode(flow), parse_float=_whole)
    return json.dumps(data, indent=2, ensure_ascii=False) + "\n"


def _whole(text: str) -> float:
    return int(text[:-2]) if text.endswith(".0") else float(text)


def parse_json(source: bytes | str) -> Any:
    try:
        encoded = source if isinstance(source, bytes) else source.encode()
        data = json.loads(encoded, object_pairs_hook=_unique)
        _check_values(data, 0)
    except json.JSONDecodeError as error:
        before = error.doc[: error.pos].rstrip()
        at = error.doc[error.pos : error.pos + 1]
        why = error.msg
        if before.endswith(",") and at in ("]", "}"):
            why = "a comma comes before the closing bracket"
        elif at in ("/", "#"):
            why = "JSON has no comments"
        raise _bad(f"not JSON, at line {error.lineno}, column {error.colno}: {why}") from None
    except UnicodeError:
        raise _bad("not valid Unicode text; save it as UTF-8") from None
    except RecursionError:
        raise _bad("nested too deeply") from None
    except BadFlow:
        raise
    except ValueError:
        raise _bad("a number is too large, or is not a number") from None
    return data


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            step = str(dict(pairs).get("id", ""))
            raise BadFlow([Problem(ascii(step)[1:-1], ascii(key)[1:-1], "it is given twice")])
        found[key] = value
    return found


def _check_values(value: Any, depth: int) -> None:
    if depth > _MOST_JSON_DEPTH:
        raise RecursionError
    if isinstance(value, str):
        value.encode()
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError(value)
    elif isinstance(value, dict | list):
        for inner in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_values(inner, depth + 1)


def _check_depth(steps: list[Step], depth: int) -> None:
    for step in steps:
        if depth > MOST_DEPTH:
            raise BadFlow([Problem(step.id, "", f"steps nest at most {MOST_DEPTH} deep")])
        for branch in step.branches():
            _check_depth(branch, depth + 1)


def _locate(error: str, data: Any) -> Problem:
    """msgspec gives a path from the root, such as `$.steps[2].retry.backoff`."""
    message, _, path = error.partition(" - at `")
    step, fields = "", []
    for name, index in _PATH_PART.findall(path):
        data = data[int(index)] if index else data.get(name)
        fields.append(name or index)
        if index and isinstance(data, dict) and isinstance(data.get("id"), str):
            step, fields = data["id"][:100], []
    if named := re.search(r"(?:unknown|required) field `(.*)`", message, re.DOTALL):
        fields.append(named[1][:100])
        message = "there is no such field" if "unknown field" in message else "it is missing"
    elif "matching regex" in message:
        message = "an id is made of letters, digits, - and _"
    elif message.startswith("Expected `str`, got"):
        message += "; names and expressions are written in quotes"
    return Problem(step, ".".join(fields), message[:300])


def _bad(message: str) -> BadFlow:
    return BadFlow([Problem("", "", message)])
