"""The options of a call, as users give them."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias, TypedDict

from temporalio.api.common.v1 import Payload

from perdure.core import limits
from perdure.core.errors import InvalidArgument
from perdure.core.options import Options, Priority
from perdure.core.retry import RetryPolicy, read_retry_policy
from perdure.core.time import MINUTE, duration
from perdure.sdk.converter import values
from perdure.sdk.definitions import labels
from perdure.sdk.definitions.limit import Limit
from perdure.sdk.definitions.schedule import Schedule
from perdure.sdk.durations import Duration, to_span

IfExists: TypeAlias = Literal["fail", "attach", "reuse", "reuse_unless_failed"]
OnCancel: TypeAlias = Literal["wait", "request", "abandon"]
OnParentClose: TypeAlias = Literal["terminate", "cancel", "abandon"]
DEFAULT_QUEUE = "default"
DEFAULT_START_TO_CLOSE = 600


@dataclass(frozen=True)
class Retry:
    """Attempt n + 1 starts `initial * backoff ** (n - 1)` after attempt n fails."""

    initial: Duration = 1
    backoff: float = 2
    max_interval: Duration | None = None  # a minute, or `initial` if that is longer
    max_attempts: int | None = 10  # None is no limit
    non_retryable: Iterable[type[BaseException] | str] = ()

    def __post_init__(self) -> None:
        listed: Any = self.non_retryable
        listed = (listed,) if isinstance(listed, str | type) else tuple(listed)
        for error in listed:
            if not isinstance(error, str) and BaseException not in getattr(error, "__mro__", ()):
                raise TypeError(f"non_retryable takes exception classes or names, not {error!r}")
        object.__setattr__(self, "non_retryable", listed)
        most = self.max_attempts
        if most is not None and (type(most) is not int or not 1 <= most < 2**31):
            raise InvalidArgument(f"max_attempts is 1 or more, or None for no limit; not {most!r}")
        if not (isinstance(self.backoff, int | float) and self.backoff >= 1):
            raise InvalidArgument(f"backoff must be 1 or more, and is {self.backoff!r}")
        read_retry_policy(self.policy().to_proto())

    def policy(self) -> RetryPolicy:
        initial = to_span(self.initial, "initial", zero_ok=True) or 1
        longest = max(initial, MINUTE)
        if self.max_interval is not None:
            longest = to_span(self.max_interval, "max_interval")
        names = tuple(e if isinstance(e, str) else e.__name__ for e in self.non_retryable)
        return RetryPolicy(initial, float(self.backoff), longest, self.max_attempts or 0, names)


class Handler(Protocol):
    """An activity or a workflow that takes a `perdure.Failure`."""

    def _as_handler(self) -> bytes: ...


class EditableOptions(TypedDict, total=False):
    """Those that can be changed while an activity is open. None removes a timeout."""

    queue: str
    delay: Duration | None
    priority: int | None
    fairness_key: str | None
    fairness_weight: float | None
    retry: Retry
    schedule_to_start: Duration | None
    start_to_close: Duration | None
    schedule_to_close: Duration | None
    heartbeat: Duration | None


class ActivityOptions(EditableOptions, total=False):
    name: str
    id: str | None
    if_exists: IfExists
    executor: Literal["process"] | None
    local: bool
    limit: Limit | Sequence[Limit] | None
    summary: str | None
    search_attributes: Mapping[str, Any]
    on_cancel: OnCancel
    replay_ignores: Sequence[str]
    on_failure: Handler | None
    debounce: Duration | None
    schedule: str | Schedule | None


class WorkflowOptions(TypedDict, total=False):
    name: str
    queue: str
    id: str | None
    if_exists: IfExists | Literal["replace"]
    delay: Duration | None
    cron: str | None
    priority: int | None
    retry: Retry
    start_to_close: Duration | None  # one run
    schedule_to_close: Duration | None  # all its runs: retried, continued or by cron
    task_timeout: Duration | None
    summary: str | None
    memo: Mapping[str, Any]
    search_attributes: Mapping[str, Any]
    fails_on: tuple[type[Exception], ...]
    pinned: bool
    on_cancel: OnCancel
    on_parent_close: OnParentClose
    on_failure: Handler | None
    debounce: Duration | None
    schedule: str | Schedule | None
    fairness_key: str | None
    fairness_weight: float | None


MASK_PATHS = {
    "queue": "task_queue.name",
    "delay": "start_delay",
    "priority": "priority.priority_key",
    "fairness_key": "priority.fairness_key",
    "fairness_weight": "priority.fairness_weight",
    "retry": "retry_policy",
    "schedule_to_start": "schedule_to_start_timeout",
    "start_to_close": "start_to_close_timeout",
    "schedule_to_close": "schedule_to_close_timeout",
    "heartbeat": "heartbeat_timeout",
}
_CHOICES: dict[str, tuple[Any, ...]] = {
    "if_exists": IfExists.__args__,  # type: ignore[attr-defined]
    "executor": ("process", None),
    "kind": ("activity", "workflow"),
    "local": (True, False),
    "pinned": (True, False),
    "on_cancel": OnCancel.__args__,  # type: ignore[attr-defined]
    "on_parent_close": OnParentClose.__args__,  # type: ignore[attr-defined]
    "priority": (1, 2, 3, 4, 5, None),
}


def check(given: Mapping[str, Any], known: Iterable[str]) -> None:
    for name, value in given.items():
        if name not in known:
            raise TypeError(f"there is no option {name!r}; {_instead_of(name, list(known))}")
        allowed = _CHOICES.get(name, ())
        if name == "if_exists" and "cron" in known:
            allowed += ("replace",)
        if allowed and value not in allowed:
            choices = ", ".join(map(repr, allowed))
            raise InvalidArgument(f"{name} is one of {choices}; not {value!r}")
        if name in ("name", "queue") or (name == "id" and value is not None):
            if not isinstance(value, str):
                raise TypeError(f"{name} must be a str, not {value!r}")
            limits.check_name(name, value)
        if name in ("summary", "cron", "fairness_key") and not isinstance(value, str | None):
            raise TypeError(f"{name} must be a str, not {value!r}")
        if name == "summary" and value:
            limits.check_size(name, summary_payload(value).ByteSize(), limits.SUMMARY_BYTES)
        if name in labels.OPTIONS:
            labels.check(name, value)
        if name == "fails_on" and not (
            isinstance(value, tuple) and all(Exception in getattr(e, "__mro__", ()) for e in value)
        ):
            raise TypeError(f"fails_on takes a tuple of exception classes, not {value!r}")
        if name == "schedule" and not isinstance(value, str | Schedule | None):
            raise TypeError(f"schedule takes a cron string or a perdure.Schedule, not {value!r}")
        if name == "schedule" and isinstance(value, str):
            Schedule("any", cron=value)
        if name == "on_failure" and not (
            value is None or (hasattr(value, "_as_handler") and "endpoint" not in value.given)
        ):
            raise TypeError(f"on_failure takes an activity or a workflow, not {value!r:.100}")
        if name == "retry" and not isinstance(value, Retry):
            raise TypeError(
                f"retry takes a perdure.Retry, such as Retry(max_attempts=3); not {value!r}"
            )


def _instead_of(name: str, known: list[str]) -> str:
    close = difflib.get_close_matches(name, known, n=1, cutoff=0.6)
    if name in ("timeout", "time_limit") and "start_to_close" in known:
        return "use start_to_close for one attempt, or schedule_to_close for all of them"
    if name in Retry.__dataclass_fields__ and "retry" in known:
        return f"write retry=perdure.Retry({name}=...)"
    return f"did you mean {close[0]!r}?" if close else f"use {', '.join(known)}"


def summary_payload(text: str) -> Payload:
    return values.first(values.encode(text, "the summary"))


def add_summary(message: Any, given: Mapping[str, Any]) -> None:
    """To a command or a start request."""
    if text := given.get("summary"):
        message.user_metadata.summary.CopyFrom(summary_payload(text))


_DEFAULT_POLICY = Retry().policy()


def to_options(given: Mapping[str, Any]) -> Options:
    def span(name: str, default: Duration | None = None) -> int:
        value = given.get(name, default)
        return 0 if value is None else to_span(value, name, zero_ok=name == "delay")

    return Options(
        queue=given.get("queue", DEFAULT_QUEUE),
        start_to_close=span("start_to_close", DEFAULT_START_TO_CLOSE),
        retry=given["retry"].policy() if "retry" in given else _DEFAULT_POLICY,
        heartbeat=span("heartbeat"),
        schedule_to_start=span("schedule_to_start"),
        schedule_to_close=span("schedule_to_close"),
        start_delay=span("debounce") or span("delay"),
        priority=_priority(given),
    )


def _priority(given: Mapping[str, Any]) -> Priority:
    key, weight = given.get("fairness_key") or "", given.get("fairness_weight")
    if key:
        size = len(limits.check_text("fairness_key", key).encode())
        limits.check_size("fairness_key", size, limits.FAIRNESS_KEY_BYTES)
    if weight is not None and not (type(weight) in (int, float) and 0.001 <= weight <= 1000):
        raise InvalidArgument(f"fairness_weight is a number from 0.001 to 1000, not {weight!r}")
    return Priority(given.get("priority") or 0, key, float(weight or 0))


def check_debounce(given: Mapping[str, Any]) -> None:
    """At a start, since a decorator can give it and a call the id."""
    if not given.get("id"):
        raise InvalidArgument(
            f"debounce needs an id, which its calls share: {given['name']}.options(id=...)"
        )
    if others := [name for name in ("delay", "if_exists", "cron", "signal") if given.get(name)]:
        raise InvalidArgument(f"a debounced call cannot also have {others[0]}")


_WORKFLOW_TIMEOUTS = {
    "start_to_close": "workflow_run_timeout",
    "schedule_to_close": "workflow_execution_timeout",
    "task_timeout": "workflow_task_timeout",
}


def workflow_fields(given: Mapping[str, Any]) -> dict[str, Any]:
    """As Temporal names them wherever it starts a workflow. There are no default limits."""
    fields: dict[str, Any] = {
        "workflow_type": {"name": given["name"]},
        "task_queue": {"name": given.get("queue", DEFAULT_QUEUE)},
    }
    for name, field in _WORKFLOW_TIMEOUTS.items():
        if given.get(name) is not None:
            fields[field] = duration(to_span(given[name], name))
    if "retry" in given:
        fields["retry_policy"] = given["retry"].policy().to_proto()
    if given.get("cron"):
        fields["cron_schedule"] = given["cron"]
    if priority := _priority(given).to_proto():
        fields["priority"] = priority
    return fields | labels.fields(given)
