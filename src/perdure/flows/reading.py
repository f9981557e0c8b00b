"""Flow files to documents and back. A file that cannot be read is told by step and field."""

import json
import math
import re
from collections.abc import Callable
from typing import Any

import msgspec

from perdure.flows.document import (
    MOST_BYTES,
    MOST_DEPTH,
    MOST_STEPS,
    Flow,
    Parallel,
    Step,
    json_schema,
    walk,
)
from perdure.flows.problems import BadFlow, Problem, did_you_mean

MOST_FILE_BYTES = 16 * MOST_BYTES  # leaves room for indentation, and for UTF-16
_PATH_PART = re.compile(r"\.(\$?\w+)|\[(\d+)\]")
_MOST_JSON_DEPTH = 4 * MOST_DEPTH
# Each pattern also matches strings, as its first group, so that it never looks inside one.
_STRING = r'("(?:[^"\\]|\\.)*+"?)'
_COMMENT = re.compile(rf"{_STRING}|//[^\r\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*+[]}}])", re.DOTALL)
# In a written step, what it is comes first, and the steps inside it come last.
_FIRST = ("type", "id", "label", "description", "comment", "activity", "flow", "version")
_BRANCHES = ("steps", "then", "else", "catch", "onTimeout")


def read(source: bytes | str) -> Flow:
    if len(source) > MOST_FILE_BYTES:
        raise _bad(f"a flow is at most {MOST_BYTES:,} bytes")
    data = parse_json(source, _load_edited)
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
    data = _with_whole_numbers(msgspec.json.encode(flow).decode())
    _tidy(data.get("steps", []))
    return json.dumps(data, indent=2, ensure_ascii=False) + "\n"


def _tidy(steps: list[dict[str, Any]]) -> None:
    for place, step in enumerate(steps):
        if handler := step.pop("onError", None):
            step["onError"] = handler
            _tidy(handler.get("steps", []))
        branches = {key: step.pop(key) for key in _BRANCHES if key in step}
        for branch in (*branches.values(), *step.get("lanes", ())):
            _tidy(branch)
        steps[place] = {key: step[key] for key in _FIRST if key in step} | step | branches


def _with_whole_numbers(text: str) -> Any:
    """An input's default is the user's own value, in which 100.0 is not 100."""
    data = json.loads(text, object_pairs_hook=_unique, parse_float=_whole)
    match data:
        case {"inputs": list(inputs)} if inputs:
            for input, exact in zip(inputs, json.loads(text)["inputs"], strict=True):
                if (
                    isinstance(input, dict)
                    and "default" in input
                    and input.get("type") != "integer"
                ):
                    input["default"] = exact["default"]
    return data


def _whole(text: str) -> float:
    """JSON Schema counts 3.0 as an integer."""
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _load(encoded: bytes) -> Any:
    return json.loads(encoded, object_pairs_hook=_unique)


def _load_edited(encoded: bytes) -> Any:
    """Allows comments and trailing commas. Spaces replace them, so an error keeps its place."""
    text = encoded.decode(json.detect_encoding(encoded))
    for pattern in (_COMMENT, _LAST_COMMA):
        text = pattern.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text)
    return _with_whole_numbers(text)


def parse_json(source: bytes | str, load: Callable[[bytes], Any] = _load) -> Any:
    try:
        data = load(source if isinstance(source, bytes) else source.encode())
        _check_values(data, 0, "", "")
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            raise _bad("it is empty") from None
        place = f"line {error.lineno}, column {error.colno}"
        found = error.doc[error.pos : error.pos + 1]
        why = f"{error.msg.removesuffix(' at')}, at {found!a}" if found else "it ends too early"
        raise _bad(f"not JSON, at {place}: {why}") from None
    except UnicodeError:
        raise _bad("not valid Unicode text; save it as UTF-8") from None
    except RecursionError:
        raise _bad("nested too deeply") from None
    except BadFlow:
        raise
    except ValueError:
        raise _bad("a number is too large") from None
    return data


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise _bad("it is given twice", dict(pairs).get("id", ""), key)
        found[key] = value
    return found


def _check_values(value: Any, depth: int, step: object, field: str) -> None:
    if depth > _MOST_JSON_DEPTH:
        raise RecursionError
    if isinstance(value, str):
        value.encode()
    elif isinstance(value, float) and not math.isfinite(value):
        raise _bad("it is too large, or is not a number", step, field)
    elif isinstance(value, list):
        for item in value:
            _check_values(item, depth + 1, step, field)
    elif isinstance(value, dict):
        for key, inner in value.items():
            key.encode()
            _check_values(inner, depth + 1, value.get("id", step), key)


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
        advice = did_you_mean(named[1], (name for name, _ in _properties() if name != named[1]))
        is_unknown = "unknown field" in message
        message = f"there is no such field{advice}" if is_unknown else "it is missing"
    elif message.startswith("Invalid") and isinstance(data, str):
        allowed = (about.get("enum", ()) for name, about in _properties() if name == fields[-1])
        advice = did_you_mean(data.lower(), sorted(set().union(*allowed) - {data}))
        message = f"it cannot be {data[:100]!r}{advice}"
    elif "matching regex" in message:
        message = "an id is made of letters, digits, - and _"
    elif message.startswith("Expected `str`, got"):
        message += "; names and expressions are written in quotes"
    return Problem(step, ".".join(fields), message[:300])


def _properties() -> list[tuple[str, dict[str, Any]]]:
    parts = json_schema()["$defs"].values()
    return [pair for part in parts for pair in part["properties"].items()]


def _bad(message: str, step: object = "", field: str = "") -> BadFlow:
    step, field = (ascii(str(name)[:100])[1:-1] for name in (step, field))
    return BadFlow([Problem(step, field, message)])
