"""The server's metrics in Prometheus's text format."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from types import NoneType

import grpc
import prometheus_client
from prometheus_client.metrics_core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from perdure.core.errors import Refusal
from perdure.protocol.backlogs import Backlog
from perdure.protocol.insight import Storage
from perdure.server.access import method_name
from perdure.server.metrics import Histogram, Metrics

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_CODE_NAMES = {code.value[0]: code.name for code in grpc.StatusCode}


class Exposition:
    def __init__(self, metrics: Metrics, backlogs: list[Backlog], storage: Storage) -> None:
        self._storage = storage
        self._metrics = metrics
        self._backlogs = backlogs

    def text(self) -> bytes:
        return prometheus_client.generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        yield self._calls()
        yield from self._executions()
        yield from self._queues()
        yield GaugeMetricFamily("perdure_database_bytes", "Its size.", self._storage.bytes)
        parts = GaugeMetricFamily("perdure_database_part_bytes", "What takes it.", labels=["part"])
        for part, size in self._storage.parts.items():
            parts.add_metric([part], size)
        yield parts
        commits = HistogramMetricFamily("perdure_commit_seconds", "A batch, from begin to on disk.")
        _add_histogram(commits, (), self._metrics.commits)
        yield commits
        yield from prometheus_client.PROCESS_COLLECTOR.collect()

    def _calls(self) -> Metric:
        totals: Counter[tuple[str, str]] = Counter()
        for (request, reply), count in self._metrics.calls.copy().items():
            method = "unknown" if request is NoneType else method_name(request.__name__)
            totals[method, _code_name(reply)] += count
        calls = CounterMetricFamily("perdure_calls", "Calls answered.", labels=["method", "code"])
        for labels, count in totals.items():
            calls.add_metric(labels, count)
        return calls

    def _executions(self) -> Iterator[Metric]:
        names = ["namespace", "type", "kind", "status"]
        closed = CounterMetricFamily("perdure_executions_closed", "Runs that ended.", labels=names)
        for labels, count in self._metrics.outcomes.copy().items():
            closed.add_metric(labels, count)
        about = "Attempts that failed or timed out, and are to be followed by another."
        retries = CounterMetricFamily("perdure_activity_retries", about, labels=names[:2])
        for labels, count in self._metrics.retries.copy().items():
            retries.add_metric(labels, count)
        about, names = (
            "Attempts at Nexus requests and callbacks.",
            ["namespace", "purpose", "outcome"],
        )
        deliveries = CounterMetricFamily("perdure_nexus_attempts", about, labels=names)
        for labels, count in self._metrics.deliveries.copy().items():
            deliveries.add_metric(labels, count)
        yield from (closed, retries, deliveries)

    def _queues(self) -> Iterator[Metric]:
        names = ["namespace", "queue", "kind"]
        tasks = GaugeMetricFamily("perdure_backlog_tasks", "Tasks that are due.", labels=names)
        age = GaugeMetricFamily("perdure_backlog_age_seconds", "The oldest's wait.", labels=names)
        added, dispatched = (
            GaugeMetricFamily(f"perdure_tasks_{how}_per_second", "Over 30 seconds.", labels=names)
            for how in ("added", "dispatched")
        )
        for backlog in self._backlogs:
            queue = backlog.namespace, backlog.queue, backlog.kind
            tasks.add_metric(queue, backlog.tasks)
            age.add_metric(queue, backlog.oldest_seconds)
            added.add_metric(queue, backlog.added_per_second)
            dispatched.add_metric(queue, backlog.dispatched_per_second)
        about = "A task, from being due to being picked up."
        waits = HistogramMetricFamily("perdure_schedule_to_start_seconds", about, labels=names)
        for labels, histogram in self._metrics.waits.copy().items():
            _add_histogram(waits, labels, histogram)
        yield from (tasks, age, added, dispatched, waits)


def _add_histogram(family: HistogramMetricFamily, labels: tuple[str, ...], of: Histogram) -> None:
    bounds = [*(str(float(bound)) for bound in of.bounds), "+Inf"]
    family.add_metric(labels, list(zip(bounds, accumulate(of.counts), strict=True)), of.total)


def _code_name(reply: type) -> str:
    if issubclass(reply, Refusal):
        return _CODE_NAMES[reply.code]
    return "CANCELLED" if reply is NoneType else "OK"
