"""One transaction's view of the records, over a cache that outlives it."""

import random
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from perdure.core.record import QueueKey, Record
from perdure.core.time import Instant
from perdure.store import Change, Store

R = TypeVar("R", bound=Record)
_MOST_CACHED = 50_000


class Cache:
    """What is known of the database. It is dropped when a batch fails or others have written."""

    def __init__(self) -> None:
        self.records: dict[Any, Any] = {}
        self.empty_queues: set[QueueKey] = set()
        self.next_timer: Instant = 0  # no timer is earlier

    def clear(self) -> None:
        self.records.clear()
        self.empty_queues.clear()
        self.next_timer = 0

    def trim(self, keys: Iterable[Any]) -> None:
        records = self.records
        for key in keys:
            record = records[key]
            if record is None or not record.is_hot():
                del records[key]
        if len(records) + len(self.empty_queues) > _MOST_CACHED:
            self.clear()


class Batch:
    def __init__(self, store: Store, cache: Cache, now: Instant, chance: random.Random) -> None:
        self.store = store
        self.cache = cache
        self.now = now
        self.chance = chance
        self.before: dict[Any, Record | None] = {}  # of each record that has changed
        self.loaded: set[Any] = set()
        self.stopped_workers: list[str] = []
        self.shared: dict[type, Any] = {}  # what steps work out once for the whole batch
        self._records = cache.records
        self._sought: set[tuple[type[Record], Any]] = set()
        self._latest: dict[tuple[type[Record], str, str], int] = {}

    def get(self, kind: type[R], key: Any) -> R | None:
        try:
            record = self._records[key]
        except KeyError:
            self.preload(kind, [key])
            record = self._records.get(key)
        # A key from a caller can be that of another kind of record.
        return record if type(record) is kind else None

    def preload(self, kind: type[Record], keys: Iterable[Any]) -> None:
        records = self._records
        missing = {key for key in keys if key not in records and (kind, key) not in self._sought}
        if missing:
            for record in self.store.load(kind, missing):
                records[record.key] = record
                self.loaded.add(record.key)
            self._sought.update((kind, key) for key in missing)

    def try_preload(self, kind: type[Record], keys: Iterable[Any]) -> None:
        """If one of them is damaged, that shows when it is read alone."""
        with suppress(msgspec.DecodeError):
            self.preload(kind, keys)

    def latest(self, kind: type[R], namespace: str, id: str) -> R | None:
        """The id's run of the highest generation."""
        name = (kind, namespace, id)
        if name not in self._latest:
            self.preload_latest(kind, namespace, [id])
        key = self._latest[name]
        return self.get(kind, key) if key else None

    def preload_latest(self, kind: type[Record], namespace: str, ids: list[str]) -> None:
        found: dict[str, int] = dict(self.store.latest_runs(kind, namespace, ids))
        self.preload(kind, found.values())
        for id in ids:
            self._latest[kind, namespace, id] = found.get(id, 0)

    def set_latest(self, kind: type[Record], namespace: str, id: str, key: int) -> None:
        self._latest[kind, namespace, id] = key

    def earlier_run(self, run: Any) -> Any:
        """The run of the same id before this one, as this batch has left them."""
        kind, name = type(run), (run.namespace, run.id)
        stored = self.store.runs_before(kind, *name, run.generation, len(self.before) + 1)
        runs = [
            other
            for key in {*stored, *self.before}
            if (other := self.get(kind, key)) and (other.namespace, other.id) == name
        ]
        earlier = (other for other in runs if other.generation < run.generation)
        return max(earlier, key=lambda other: other.generation, default=None)

    def put(self, record: Record) -> None:
        """Store a record that is new, or that this batch has read."""
        key = record.key
        if key not in self.before:
            self.before[key] = self._records.get(key)
        self._records[key] = record

    def remove(self, record: Record) -> None:
        self.before.setdefault(record.key, self._records[record.key])
        self._records[record.key] = None

    def changes(self) -> list[Change]:
        records = self._records
        return [(before, records[key]) for key, before in self.before.items()]
