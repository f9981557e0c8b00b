"""One transaction's view of the records, over a cache that outlives it."""

import random
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from perdure.core.activity.state import Activity
from perdure.core.errors import Conflict
from perdure.core.namespace import Namespace
from perdure.core.nexus.state import Delivery, Operation
from perdure.core.record import Part, QueueKey, Record
from perdure.core.settings import Settings
from perdure.core.time import NEVER, Instant
from perdure.core.workflow.state import Chunk, Workflow
from perdure.engine.contention import Contention
from perdure.engine.presence import Presence
from perdure.store import Reader, Store

R = TypeVar("R", bound=Record)
P = TypeVar("P", bound=Part)
_MOST_CACHED = 50_000


class Cache:
    """What is known of the database. What others change is dropped from it."""

    def __init__(self) -> None:
        self.records: dict[Any, Any] = {}
        self.empty_queues: set[QueueKey] = set()
        self.next_timer: Instant = 0  # no timer is earlier
        self.contended = Contention()

    def clear(self) -> None:
        self.records.clear()
        self.doubt()

    def doubt(self) -> None:
        self.empty_queues.clear()
        self.next_timer = 0

    def drop(self, keys: Set[Any]) -> None:
        for key in self.records.keys() & keys:
            del self.records[key]

    def trim(self, keys: Iterable[Any]) -> None:
        records = self.records
        for key in keys:
            record = records[key]
            if record is None or not record.is_hot():
                del records[key]
        if len(records) + len(self.empty_queues) > _MOST_CACHED:
            self.clear()


class Batch:
    def __init__(
        self,
        store: Store,
        cache: Cache,
        now: Instant,
        chance: random.Random,
        settings: Settings,
        presence: Presence,
    ) -> None:
        self.settings = settings
        self.store = store
        self.cache = cache
        self.now = now
        self.presence = presence
        self.chance = chance
        self.changed: dict[Any, None] = {}  # keys, in order
        self.settled = [0]  # the marks up to which `admission` has seen the changes, in turn
        self.next_timer = NEVER  # of those that it has set
        self.loaded: set[Any] = set()
        self.errors: list[str] = []  # to log once it has committed
        self.preferred_leases: dict[int, int] = {}  # of new activities, by their keys
        self.shared: dict[type, Any] = {}  # what steps work out once for the whole batch
        self._records = cache.records
        self._unwritten: dict[Any, Record | None] = {}  # each as the database has it
        self._undo: list[tuple[Any, Record | None]] = []
        self._used: set[Any] = set()
        self._sought: set[tuple[type[Record], Any]] = set()
        self._latest: dict[tuple[type[Record], str, str], int] = {}
        self._has_lost_latest = False  # so only the database, once flushed, knows some id's run

    def get(self, kind: type[R], key: Any) -> R | None:
        try:
            record = self._records[key]
            self._used.add(key)
        except KeyError:
            self.preload(kind, [key])
            record = self._records.get(key)
        # A key from a caller can be that of another kind of record.
        return record if type(record) is kind else None

    def peek(self, kind: type[R], key: Any) -> R | None:
        """If it is loaded already."""
        record = self._records.get(key)
        return record if type(record) is kind else None

    def as_stored(self, key: Any) -> Record | None:
        """A record that this batch has changed, as the database has it until the next flush."""
        return self._unwritten.get(key)

    def preload(self, kind: type[Record], keys: Iterable[Any]) -> None:
        records = self._records
        missing = {key for key in keys if key not in records and (kind, key) not in self._sought}
        if missing:
            if self.cache.contended and (contended := self.cache.contended.keys() & missing):
                self.store.database.await_turns(contended)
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
            self.expect_latest(kind, namespace, [id])
        key = self._latest[name]
        return self.get(kind, key) if key else None

    def expect_latest(self, kind: type[Record], namespace: str, ids: list[str]) -> None:
        """One query for ids that `latest` will be asked about."""
        if self._has_lost_latest:
            self.flush()
        if unknown := [id for id in ids if (kind, namespace, id) not in self._latest]:
            self.preload_latest(kind, namespace, unknown)

    def preload_latest(self, kind: type[Record], namespace: str, ids: list[str]) -> None:
        found: dict[str, int] = dict(self.store.latest_runs(kind, namespace, ids))
        self.preload(kind, found.values())
        if found and self.store.database.is_optimistic:
            self._confirm_latest(kind, namespace, found)
        for id in ids:
            self._latest[kind, namespace, id] = found.get(id, 0)

    def _confirm_latest(self, kind: type[Record], namespace: str, found: dict[str, int]) -> None:
        """A run that was read as closed may have got its successor between the two reads."""
        runs = {id: self._records.get(key) for id, key in found.items()}
        closed = {id: found[id] for id, run in runs.items() if run is None or run.closed_at}
        if closed and dict(self.store.latest_runs(kind, namespace, list(closed))) != closed:
            raise Conflict("another batch has begun a new run", is_wait=False)

    def put_latest(self, run: Any) -> None:
        """Store a new run of an id."""
        name = (type(run), run.namespace, run.id)
        key = self._latest.get(name)
        if key and self.store.database.is_optimistic and (earlier := self.get(type(run), key)):
            self.put(earlier)  # were it removed meanwhile, another start could begin again at 1
        self.put(run)
        self._latest[name] = run.key

    def remove_run(self, run: Any) -> None:
        name = (type(run), run.namespace, run.id)
        has_earlier = run.generation > 1
        was_latest = has_earlier and self.latest(*name) is run
        self.remove(run)
        self._has_lost_latest = True
        if self._latest.get(name) == run.key:
            del self._latest[name]
        if was_latest and (earlier := self.latest(*name)):
            self.put(replace(earlier, superseded=True))  # it must not become current again

    def all(self, kind: type[R], *prefix: Any) -> list[R]:
        """Those whose keys begin so, after any label."""
        return self.adopt(self.read().load_all(kind, *prefix))

    def parts(self, kind: type[P], workflow: int, after: str, most: int) -> list[P]:
        return self.adopt(self.read().parts(kind, workflow, after, most))

    def run_from(self, namespace: str, id: str, generation: int) -> Workflow | None:
        return next(iter(self.adopt(self.read().runs_from(namespace, id, generation))), None)

    def open_activities(self, workflow: int, from_event: int, most: int) -> list[Activity]:
        return self.adopt(self.read().open_activities(workflow, from_event, most))

    def open_operations(self, workflow: int, most: int, event_id: int = 0) -> list[Operation]:
        return self.adopt(self.read().open_operations(workflow, most, event_id))

    def callbacks_of(self, first_run: int) -> list[Delivery]:
        return self.adopt(self.read().callbacks_of(first_run))

    def unsuccessful_activities(self, workflow: int) -> dict[int, str]:
        return self.read().unsuccessful_activities(workflow)

    def chunks(self, workflow: int, from_id: int, most: int) -> list[Chunk]:
        return self.adopt(self.read().chunks(workflow, from_id, most))

    def activities_of(
        self, workflow: int, *, only_open: bool, event_id: int = 0, id: str = ""
    ) -> list[Activity]:
        return self.adopt(self.read().activities_of(workflow, only_open, event_id, id))

    def read(self) -> Reader:
        """For queries, which see what this batch has done so far."""
        self.flush()
        return self.store.read()

    def adopt(self, records: list[R]) -> list[R]:
        """Count the results of a query as read, so that they can be changed."""
        self.loaded.update(record.key for record in records if record.key not in self._records)
        self._used.update(record.key for record in records)
        return [self._records.setdefault(record.key, record) for record in records]

    def new_key(self) -> int:
        return self.store.new_key()

    def put(self, record: Record) -> None:
        """Store a record that is new, or that this batch has read."""
        self._set(record.key, record)

    def remove(self, record: Record) -> None:
        self._set(record.key, None)

    def _set(self, key: Any, record: Record | None) -> None:
        before = self._records.get(key)
        self._records[key] = record
        self._undo.append((key, before))
        self._unwritten.setdefault(key, before)
        self.changed[key] = None

    def mark(self) -> int:
        return len(self._undo)

    def undo_to(self, mark: int) -> None:
        if len(self._undo) > mark:
            for key, before in self._undo[mark:][::-1]:
                self._set(key, before)
            del self._undo[mark:]
            while self.settled[-1] > mark:  # so its work on earlier calls' changes is undone too
                self.settled.pop()
            self._latest.clear()
            self._has_lost_latest = True

    def flush(self) -> None:
        self._has_lost_latest = False
        if self._unwritten:
            records, unwritten, self._unwritten = self._records, self._unwritten, {}
            changes = zip(unwritten.values(), map(records.__getitem__, unwritten), strict=True)
            self.next_timer = min(self.next_timer, self.store.write(changes))

    def changes(self, mark: int = 0) -> list[tuple[Record | None, Record | None]]:
        """Each record that was put or removed, as it was at the mark and as it is now."""
        first = dict(reversed(self._undo[mark:]))
        return list(zip(first.values(), map(self._records.__getitem__, first), strict=True))

    def relied_on(self) -> list[Record]:
        """What must be unchanged at the commit, though this batch does not write it.

        That is all from the cache, and namespaces, whose settings govern records read after them.
        """
        used = (self._records[key] for key in self._used.difference(self.changed))
        return [one for one in used if one.key not in self.loaded or type(one) is Namespace]

    def touched(self) -> set[Any]:
        return self._used.union(self.loaded, self.changed)

    def changed_records(self) -> Iterator[Record]:
        return filter(None, map(self._records.__getitem__, self.changed))
