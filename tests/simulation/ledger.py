"""What has been committed, and what must hold of records of every kind."""

from perdure.core.builds.rollout import Rollout
from perdure.core.time import SECOND
from perdure.store import tables
from perdure.store.tables import LEASED, READY, TABLE_OF, TIMERS

# The slow poll, a pause after a failure and a node's ticks fit in this.
_SLACK_SECONDS = 6


class Ledger:
    def __init__(self, world):
        self.world = world
        self.records = {}
        self.open = set()
        self._committed_at = {}
        self._kinds = set()
        self._overlooked = {}

    def of(self, kind):
        return [record for record in self.records.values() if type(record) is kind]

    def commit(self, changes):
        self.world.counts["commit"] += 1
        changes = [change for change in changes if change != (None, None)]
        for before, after in changes:
            self._apply(before, after)
        for key in self.open:
            lease = self.records[key].held_by()
            assert not lease or lease in self.records, f"record {key} is on a lease that has ended"
        for feature in self.world.features:
            feature.on_commit(changes)

    def _apply(self, before, after):
        key = (before or after).key
        assert self.records.get(key) == before, f"a commit overwrote a change to record {key}"
        self._committed_at[key] = self.world.elapsed
        self.open.discard(key)
        if after is None:
            del self.records[key]
            return
        self.records[key] = after
        self._kinds.add(type(after))
        if not hasattr(after, "closed_at"):
            return
        if not after.closed_at:
            self.open.add(key)
        if before is not None and before.run_id == after.run_id:
            assert after.updated_at >= before.updated_at, f"time went back for {after.id}"
            if before.closed_at:
                assert _ending(after) == _ending(before), f"{after.id} closed twice"

    def check_wake_ups(self):
        """Once the faults are over, nothing waits for long on what has already happened."""
        world, overlooked = self.world, []
        now = world.now()
        for key, record in self.records.items():
            if 0 < record.wake_at() < now - SECOND:
                overlooked.append(("timer", key, record.wake_at()))
            for node in world.nodes:
                polls = node.waiting.pollers.get(place[0], {}) if (place := record.place()) else {}
                if any(self._should_take(poll, place) for poll in polls.values()):
                    overlooked.append(("task", key, place))
                if key not in self.open and hasattr(record, "closed_at"):
                    overlooked += [("result", key, op) for op in node.waiting.watchers.get(key, ())]
        self._overlooked = {what: self._overlooked.get(what, world.elapsed) for what in overlooked}
        calm_from = max(world.trouble_until, *(node.stopped_until for node in world.nodes))
        for (what, key, _), since in self._overlooked.items():
            is_lost = world.elapsed - max(since, calm_from) > _SLACK_SECONDS
            assert not is_lost, f"a wake-up was lost for the {what} of {self.records[key]}"

    def _should_take(self, poll, place):
        if not poll.lease:
            return True
        if (lease := self.records.get(poll.lease)) is None or not lease.served(place[0]).takes(
            place[4]
        ):
            return False
        rollout = Rollout(self.records[lease.namespace], lambda _, key: self.records.get(key))
        return bool(rollout.verdict(lease.build, True, place[0], place[4]))

    def check_tables(self, query):
        """The database holds the committed records and no others, and its indexes match them."""
        expected = {TIMERS: set(), READY: set(), LEASED: set()}
        states = {TABLE_OF[kind].name: [] for kind in self._kinds}
        for key, record in self.records.items():
            table = TABLE_OF[type(record)]
            states[table.name].append(tables.encode(record))
            if due_at := record.wake_at():
                expected[TIMERS].add((*tables.timer_key(due_at, key), table.kind))
            if place := record.place():
                expected[READY].add((*place[0], *place[1:], record.waiting_since()))
            if lease := record.held_by():
                expected[LEASED].add((lease, key, table.kind))
        for table, rows in expected.items():
            columns = [name for name in table.key + table.others if name != "keeper"]
            stored = set(query(f"SELECT {', '.join(columns)} FROM {table.name}"))
            assert stored == rows, f"{table.name} has {stored - rows} and lacks {rows - stored}"
        for name, encoded in states.items():
            stored = [state for (state,) in query(f"SELECT state FROM {name}")]
            assert sorted(stored) == sorted(encoded), f"{name} differs from what was committed"


def _ending(record):
    fields = ("closed_at", "phase", "outcome", "status", "next_event_id")
    return [getattr(record, field, None) for field in fields]
