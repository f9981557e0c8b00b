"""Summaries of a namespace. None reads a table's rows in bulk: they count ranges of an index."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from perdure.core.activity.state import PAUSED, STATUS, Activity, Attempt
from perdure.core.limit_counters import LINE
from perdure.core.record import Record
from perdure.core.time import NEVER, Instant, Span
from perdure.store.reader import Reader
from perdure.store.tables import TABLE_OF

_SAMPLE = 500


class Buckets(NamedTuple):
    begins_at: Instant
    width: Span
    size: int

    def edge(self, number: int) -> Instant:
        return self.begins_at + number * self.width

    def holding(self, column: str, number: int) -> str:
        return f"{column} >= {self.edge(number):d} AND {column} < {self.edge(number + 1):d}"


class Closed(NamedTuple):
    runs: int
    failed: int
    carried: int  # those that began before the bucket did


class Waiting(NamedTuple):
    queue: str
    type: int
    tasks: int
    since: Instant
    first: int  # the key of the record that is next


class ErrorGroup(NamedTuple):
    error: str
    size: int
    paused: int
    examples: list[Any]


class Survey:
    """A list of buckets is one statement, since each costs a round trip or a turn at the GIL."""

    def __init__(self, reader: Reader, namespace: str) -> None:
        self._query = reader._query
        self._namespace = namespace

    def _rows(self, sql: str, *values: Any) -> list[Any]:
        return self._query(sql, (self._namespace, *values))

    def _per_bucket(self, selects: list[str]) -> list[Any]:
        return sorted(self._rows(" UNION ALL ".join(selects))) if selects else []

    def closed(self, kind: type[Record], buckets: Buckets, failed: Iterable[int]) -> list[Closed]:
        statuses = ", ".join(f"{status:d}" for status in failed)
        selects = [
            f"SELECT {n}, count(*), count(*) FILTER (WHERE status IN ({statuses})),"
            f" count(*) FILTER (WHERE created_at < {buckets.edge(n):d})"
            f" {_runs(kind)} AND {buckets.holding('closed_at', n)}"
            for n in range(buckets.size)
        ]
        return [Closed._make(row[1:]) for row in self._per_bucket(selects)]

    def starts(self, kind: type[Record], buckets: Buckets, closed: list[Closed]) -> list[Any]:
        """A sample of the carried runs: the bucket of their close, of their start, and how many."""
        begin, width = buckets.begins_at, buckets.width
        began_in = (
            f"CASE WHEN created_at < {begin:d} THEN 0 ELSE (created_at - {begin:d}) / {width:d} END"
        )
        return self._per_bucket(
            [
                f"SELECT {n}, began_in, count(*) FROM (SELECT {began_in} AS began_in {_runs(kind)}"
                f" AND {buckets.holding('closed_at', n)} AND created_at < {buckets.edge(n):d}"
                f" LIMIT {min(bucket.carried, _SAMPLE):d}) AS sample GROUP BY began_in"
                for n, bucket in enumerate(closed)
                if bucket.carried
            ]
        )

    def open_by_start(self, kind: type[Record], buckets: Buckets) -> list[int]:
        """How many open runs began in each bucket. The first also has all that began before."""
        ranges = [f"created_at < {buckets.edge(1):d}"]
        ranges += [buckets.holding("created_at", n) for n in range(1, buckets.size)]
        selects = [
            f"SELECT {n}, count(*) {_runs(kind)} AND closed_at = {NEVER} AND {within}"
            for n, within in enumerate(ranges)
        ]
        return [count for _, count in self._per_bucket(selects)]

    def waiting(self, most: int) -> list[Waiting]:
        """One entry for each queue and priority that has tasks. It skips from each to the next."""
        found: list[Waiting] = []
        after = ("", 0, 0)
        while len(found) < most and (
            heads := self._rows(
                "SELECT queue, type, priority, key FROM ready WHERE namespace = ?1"
                f" AND (queue, type, priority) >= (?2, ?3, ?4) AND type <> {LINE}"
                " ORDER BY queue, type, priority, due_at, key LIMIT 1",
                *after,
            )
        ):
            [(queue, type, priority, first)] = heads
            [(tasks, since)] = self._rows(
                "SELECT count(*), min(since) FROM ready"
                " WHERE namespace = ?1 AND queue = ?2 AND type = ?3 AND priority = ?4",
                *(queue, type, priority),
            )
            if tasks:
                found.append(Waiting(queue, type, tasks, since, first))
            after = (queue, type, priority + 1)
        return found

    def error_groups(
        self, kind: type[Record], closed_since: Instant | None, most: int, examples: int
    ) -> list[ErrorGroup]:
        """The largest groups that fail in the same way: of open runs, or else of closed ones."""
        table = TABLE_OF[kind]
        when = f"= {NEVER}" if closed_since is None else f"BETWEEN {closed_since:d} AND {NEVER - 1}"
        members = (
            f"FROM {table.name} WHERE trouble IS NOT NULL AND namespace = ?1 AND closed_at {when}"
        )
        is_step = f"(NOT {table.top_level})"
        groups = self._rows(
            f"SELECT type, trouble, {is_step}, count(*),"
            f" count(*) FILTER (WHERE status = {STATUS[PAUSED]:d}) {members}"
            " GROUP BY 1, 2, 3 ORDER BY 4 DESC, 1, 2, 3 LIMIT ?2",
            most,
        )
        # The oldest of open runs, and the latest of closed ones.
        order = "key" if closed_since is None else "closed_at DESC"
        some = (
            f"SELECT state {members} AND type = ?2 AND trouble = ?3 AND {is_step} = ?4"
            f" ORDER BY {order} LIMIT ?5"
        )
        return [
            ErrorGroup(
                error,
                size,
                paused if kind is Activity else 0,
                [table.decode(row[0]) for row in self._rows(some, type, error, steps, examples)],
            )
            for type, error, steps, size, paused in groups
        ]

    def first_in_line(self, counter: str, most: int) -> list[Activity]:
        rows = self._rows(
            "SELECT state FROM activities WHERE key IN (SELECT key FROM ready"
            f" WHERE namespace = ?1 AND queue = ?2 AND type = {LINE}"
            " ORDER BY priority, due_at, key LIMIT ?3) ORDER BY key",
            *(counter, most),
        )
        return [TABLE_OF[Activity].decode(state) for (state,) in rows]

    def eventful_steps(self, workflow: int) -> list[Activity]:
        """A workflow's activities that are open, or have a logged attempt."""
        rows = self._query(
            "SELECT state FROM activities a WHERE workflow > 0 AND workflow = ?1 AND"
            f" (closed_at = {NEVER} OR EXISTS (SELECT 1 FROM attempts WHERE activity = a.key))",
            (workflow,),
        )
        return [TABLE_OF[Activity].decode(state) for (state,) in rows]

    def attempts_in(self, workflow: int, most: int) -> list[Attempt]:
        """Those of open activities first, and then of the latest to close."""
        rows = self._query(
            "SELECT t.state FROM activities a JOIN attempts t ON t.activity = a.key"
            " WHERE a.workflow > 0 AND a.workflow = ?1 ORDER BY a.closed_at DESC LIMIT ?2",
            (workflow, most),
        )
        return [TABLE_OF[Attempt].decode(state) for (state,) in rows]


def _runs(kind: type[Record]) -> str:
    return f"FROM {TABLE_OF[kind].name} WHERE {TABLE_OF[kind].top_level} AND namespace = ?1"
