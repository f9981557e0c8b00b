"""What is stuck in a namespace, and how its queues are served."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from perdure.core.activity.state import Activity
from perdure.core.lease import Lease
from perdure.core.queue import Queue
from perdure.core.record import ACTIVITY_QUEUE, WORKFLOW_QUEUE
from perdure.core.set_aside import SetAside
from perdure.core.time import Instant
from perdure.core.workflow.state import Workflow
from perdure.engine import Read, Reader
from perdure.engine.surveys import Survey, Waiting
from perdure.protocol import insight
from perdure.protocol.insight import GetHealth, Health, Problem, QueueHealth
from perdure.protocol.messages import Kind
from perdure.service import lookup
from perdure.service.diagnosis import Diagnosis
from perdure.service.insight.problems import errors, example, held_by_limits, wait_of

_MOST_QUEUES = 500
_KINDS: dict[int, Kind] = {ACTIVITY_QUEUE: "activity", WORKFLOW_QUEUE: "workflow"}


def get_health(request: GetHealth) -> Read:
    def run(reader: Reader, now: Instant) -> Health:
        lookup.read_namespace(reader, request.namespace)
        survey, diagnosis = Survey(reader, request.namespace), Diagnosis(reader, now)
        backlogs: dict[tuple[str, int], list[Waiting]] = defaultdict(list)
        for level in survey.waiting(_MOST_QUEUES):
            backlogs[level.queue, level.type].append(level)
        queues, problems = [], []
        for queue, levels in _queues(reader, request.namespace, backlogs, now):
            queues.append(queue)
            with suppress(msgspec.DecodeError):  # it is listed as damaged
                if levels:
                    problems += _unserved(reader, diagnosis, queue, levels[0].first)
        problems += errors(survey, diagnosis, now)
        problems += held_by_limits(reader, survey, request.namespace)
        if damaged := reader.load_all(SetAside, request.namespace):
            text = f"they are passed over, and `perdure damaged` lists them. {damaged[0].reason}"
            problems.append(Problem("damaged", "stored records", text, len(damaged), []))
        problems.sort(key=lambda problem: -problem.count)
        return Health(problems, queues)

    return Read(run)


def list_damaged(request: insight.ListDamaged) -> Read:
    def run(reader: Reader, _: Instant) -> insight.Damaged:
        lookup.read_namespace(reader, request.namespace)
        notes = reader.load_all(SetAside, request.namespace)
        return insight.Damaged(
            [insight.DamagedRecord(one.key[2], one.id, one.reason, one.noted_at) for one in notes]
        )

    return Read(run)


def _queues(
    reader: Reader, namespace: str, backlogs: dict[tuple[str, int], list[Waiting]], now: Instant
) -> Iterator[tuple[QueueHealth, list[Waiting]]]:
    """Those that have tasks, workers or a rate limit."""
    workers: dict[tuple[str, int], set[str]] = defaultdict(set)
    names: dict[tuple[str, int], set[str]] = defaultdict(set)
    rates, sticky = {}, set()
    for queue in reader.load_all(Queue, namespace):
        if queue.is_sticky:
            sticky.add(queue.key[1:])
        if pollers := queue.recent_pollers(now):
            workers[queue.key[1:]].update(pollers)
        if queue.rate() is not None:
            rates[queue.key[1:]] = queue.rate()
    for lease in reader.load_all(Lease):
        if lease.namespace == namespace and lease.expires_at > now:
            for type in _KINDS:
                for name, known in lease.names(type).items():
                    workers[name, type].add(lease.identity)
                    names[name, type].update(known)
    for key in sorted({*backlogs, *workers, *rates}):
        (name, type), levels = key, backlogs[key]
        if type in _KINDS and key not in sticky:
            health = QueueHealth(
                name,
                _KINDS[type],
                waiting=sum(level.tasks for level in levels),
                oldest_at=min((level.since for level in levels), default=0),
                workers=sorted(workers[key]),
                names=sorted(names[key]),
                rate=rates.get(key),
            )
            yield health, levels


def _unserved(reader: Reader, diagnosis: Diagnosis, queue: QueueHealth, key: int) -> list[Problem]:
    first = reader.load(Activity if queue.kind == "activity" else Workflow, key)
    wait = first and wait_of(diagnosis, first)
    if wait is None or wait.kind not in ("no_worker", "unknown_name"):
        return []  # it has just been taken, or the queue is stopped on purpose
    return [Problem(wait.kind, queue.name, wait.text, queue.waiting, [example(first)])]
