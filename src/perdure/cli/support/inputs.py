"""Values, durations and times, as people type and save them."""

import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from perdure.cli.support.options import CallOptions, Kind, Labels, Selection
from perdure.core.errors import InvalidArgument
from perdure.core.filter_text import bracketed, quoted
from perdure.core.schedule.spec import parse_span, zone_named
from perdure.sdk import Retry

_FILE_BYTES = 256 * 1024 * 1024
_TIMEOUTS = ("start_to_close", "schedule_to_close", "schedule_to_start", "heartbeat")


def arguments(words: Sequence[str], files: Sequence[str]) -> list[Any]:
    if words and files:
        raise InvalidArgument("give the values on the command line or with --input, not both")
    return [*map(_from_word, words), *map(_from_file, files)]


def at_most_one(word: str | None, file: str | None) -> list[Any]:
    return arguments(() if word is None else [word], () if file is None else [file])


def one_value(word: str | None, file: str | None) -> Any:
    return next(iter(at_most_one(word, file)), None)


def _from_word(word: str) -> Any:
    """JSON, or else text. What only looks like JSON is a mistake, often of the shell's quoting."""
    try:
        return _parse(word, f"the value {word[:60]!r}")
    except InvalidArgument:
        if word.lstrip().startswith(("{", "[", '"')):
            raise
        return word


def _from_file(name: str) -> Any:
    try:
        with open(0 if name == "-" else Path(name).expanduser(), "rb", closefd=name != "-") as file:
            data = file.read(_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidArgument(f"cannot read {name}: {error.strerror}") from None
    source = "standard input" if name == "-" else name
    if len(data) > _FILE_BYTES:
        raise InvalidArgument(f"{source} is too large; store it elsewhere, and pass its key")
    return _parse(data, source)


def _parse(text: str | bytes, source: str) -> Any:
    """From bytes, the library reads UTF-8, UTF-16 and UTF-32, with or without a byte order mark."""
    try:
        return json.loads(text, parse_constant=_refuse_constant)
    except UnicodeDecodeError:
        cause = "it is not Unicode text; save it as UTF-8"
    except json.JSONDecodeError as error:
        near = error.doc[error.pos :].partition("\n")[0][:20]
        cause = f"{error.msg}, at line {error.lineno}, column {error.colno}: {near!r}"
        cause = cause if error.doc.strip() else "it is empty"
    except (ValueError, RecursionError) as error:
        cause = str(error)
    raise InvalidArgument(f"{source} is not valid JSON: {cause}")


def _refuse_constant(name: str) -> None:
    raise ValueError(f"JSON has no {name}")


def duration(text: str | None) -> timedelta | None:
    """Seconds, or a form such as 1h30m. `none` is no duration."""
    if text is None or text == "none":
        return None
    return timedelta(
        microseconds=parse_span(f"{text}s" if text.replace(".", "").isdigit() else text)
    )


def moment(text: str, zone: str = "") -> datetime:
    """One with no offset is in the zone, or in UTC."""
    if text == "now":
        return datetime.now(UTC)
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        raise InvalidArgument(
            f"{text[:60]!r} is not a time such as 2030-05-01, 2030-05-01T09:00+02:00 or now"
        ) from None
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=zone_named(zone))


def call_options(kind: Kind, given: CallOptions, retry: Retry | None = None) -> dict[str, Any]:
    """As the SDK takes them. `retry` has the parts of the policy that are not given."""
    texts = {name: getattr(given, name) for name in _TIMEOUTS}
    options: dict[str, Any] = {name: duration(t) for name, t in texts.items() if t is not None}
    if kind == "workflow" and (given.heartbeat or given.schedule_to_start):
        raise InvalidArgument("--heartbeat and --schedule-to-start apply only to activities")
    if given.priority is not None:
        options["priority"] = given.priority
    changes: dict[str, Any] = {}
    if given.max_attempts is not None:
        changes["max_attempts"] = given.max_attempts or None
    retry = retry or Retry()
    if (initial := duration(given.retry_initial)) is not None:
        longest = timedelta(microseconds=retry.policy().max_interval)
        changes |= {"initial": initial, "max_interval": max(initial, longest)}
    if changes:
        options["retry"] = replace(retry, **changes)
    return options


def labels(kind: Kind, given: Labels) -> dict[str, Any]:
    if given.memo and kind == "activity":
        raise InvalidArgument("--memo applies only to workflows")
    pairs = {"memo": given.memo, "search_attributes": given.search_attribute}
    return {option: dict(map(_named_value, words)) for option, words in pairs.items() if words}


def _named_value(word: str) -> tuple[str, Any]:
    name, equals, value = word.partition("=")
    if not (name and equals):
        raise InvalidArgument(f"{word[:60]!r} is not of the form NAME=VALUE")
    return name, _from_word(value)


def filter_text(kind: Kind, chosen: Selection) -> str:
    if chosen.filter is not None and not chosen.filter.strip():
        # As from an unset variable, which must not choose everything.
        raise InvalidArgument("--filter is empty")
    status = chosen.status and chosen.status.title().replace("-", "")
    wanted = {
        "ExecutionStatus": status,
        f"{kind.title()}Type": chosen.type,
        "TaskQueue": chosen.queue,
        "ErrorGroup": chosen.error,
    }
    tests = [f"{name} = {quoted(value)}" for name, value in wanted.items() if value is not None]
    if chosen.in_workflow:
        tests.append("InWorkflow = true")
    if chosen.filter:
        tests.insert(0, bracketed(chosen.filter) if tests else chosen.filter)
    return " AND ".join(tests)
