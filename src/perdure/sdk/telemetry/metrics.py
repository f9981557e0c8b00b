"""An activity's own counters, gauges and timers, in Prometheus's default registry."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, TypeAlias

from perdure.core.errors import InvalidArgument
from perdure.core.time import SECOND
from perdure.sdk.durations import Duration, to_span

Kind: TypeAlias = Literal["counter", "gauge", "timer"]
Sink: TypeAlias = Callable[[Kind, str, float, dict[str, str]], None]

_TIMER_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)
_registered: dict[str, tuple[Kind, list[str], Any]] = {}
_FINAL_FAILURES = "perdure_worker_final_failures"
_MOST_TAG_SETS = 1000
_OWN_TAGS = ("activity_type", "workflow_type")
_tag_sets: dict[str, set[tuple[str, ...]]] = {}
_registering = threading.Lock()


class Metrics:
    """Every value is tagged with `activity_type` and `workflow_type`."""

    def __init__(self, sink: Sink, tags: dict[str, str]) -> None:
        self._sink = sink
        self._tags = tags

    def tagged(self, **tags: object) -> "Metrics":
        """A scope with more tags. Use one name with one set of tags."""
        return Metrics(self._sink, self._tags | {name: str(v) for name, v in tags.items()})

    def count(self, name: str, amount: float = 1) -> None:
        self._sink("counter", name, amount, self._tags)

    def gauge(self, name: str, value: float) -> None:
        self._sink("gauge", name, value, self._tags)

    def record_time(self, name: str, duration: Duration) -> None:
        self._sink("timer", name, to_span(duration, name, zero_ok=True) / SECOND, self._tags)

    @contextmanager
    def timer(self, name: str) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            self.record_time(name, time.perf_counter() - began)


def record(kind: Kind, name: str, value: float, tags: dict[str, str]) -> None:
    name, labels = re.sub(r"[^a-zA-Z0-9_:]", "_", name), sorted(tags)
    with _registering:
        if name not in _registered:
            _registered[name] = kind, labels, _register(kind, name, labels)
    first_kind, first_labels, metric = _registered[name]
    if (kind, labels) != (first_kind, first_labels):
        raise InvalidArgument(f"metric {name} is already a {first_kind} with tags {first_labels}")
    series = metric.labels(**_bounded(name, tags))
    getattr(series, {"counter": "inc", "gauge": "set", "timer": "observe"}[kind])(value)


def count_final_failure(kind: str, name: str) -> None:
    record("counter", _FINAL_FAILURES, 1, {"kind": kind, "type": name})


def _bounded(name: str, tags: dict[str, str]) -> dict[str, str]:
    """A tag such as a user's id would otherwise take ever more memory."""
    known, tag_set = _tag_sets.setdefault(name, set()), tuple(tags[tag] for tag in sorted(tags))
    if len(known) < _MOST_TAG_SETS:
        known.add(tag_set)
    if tag_set in known:
        return tags
    return {tag: value if tag in _OWN_TAGS else "(other)" for tag, value in tags.items()}


def _register(kind: Kind, name: str, labels: list[str]) -> Any:
    import prometheus_client  # slow to import, and most programs record nothing

    about = "Work that failed for good." if name == _FINAL_FAILURES else "Recorded by an activity."
    if kind == "timer":
        return prometheus_client.Histogram(name, about, labels, buckets=_TIMER_BUCKETS)
    make = prometheus_client.Counter if kind == "counter" else prometheus_client.Gauge
    return make(name, about, labels)
