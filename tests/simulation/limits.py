"""Activities that compete for one limit, and for one with a key, so that counters are hot rows."""

import json
from collections import Counter

from temporalio.api.common.v1 import Header, Payload

from perdure.core import limit_counters
from perdure.core.activity.state import RUNNING, Activity, Standing
from perdure.core.lease import Lease
from perdure.core.limit_counters import LimitCounter
from perdure.core.time import SECOND
from tests.simulation.activities import Activities


class Limits(Activities):
    prefix = "limited"

    def begin(self):
        chance = self.chance
        self._rules = {
            "shared": [chance.randint(1, 3), chance.choice([None, 3]), SECOND],
            "keyed": [1, None, SECOND],
        }
        shared = limit_counters.Asked("shared", limit_counters.Rule(*self._rules["shared"]))
        self.world.workers.declared_limits[self.prefix] = [shared]
        super().begin()

    def extras(self):
        keys = {"shared": None, "keyed": self.chance.choice("ab")}
        names = self.chance.choice([["shared"], ["keyed"], ["shared", "keyed"]])
        asked = [{"name": name, "rule": self._rules[name], "key": keys[name]} for name in names]
        header = Header(fields={limit_counters.HEADER: Payload(data=json.dumps(asked).encode())})
        if self.chance.random() < 0.2:
            return {}  # started by name
        return {"header": header, "priority": {"fairness_key": self.chance.choice(["", "a", "b"])}}

    def on_commit(self, changes):
        ledger, counts = self.world.ledger, Counter()
        for activity in ledger.of(Activity):
            for position, counter in enumerate(activity.counters):
                if activity.phase in RUNNING:
                    counts[counter, "running"] += 1
                elif activity.standing is not Standing.OUTSIDE and position <= activity.tickets:
                    counts[counter, "tickets" if position < activity.tickets else "waiting"] += 1
        for lease in ledger.of(Lease):
            counts.update(
                (counter, "running")
                for one in lease.stragglers.values()
                for counter in one.counters
            )
        stored = Counter()
        for counter in ledger.of(LimitCounter):
            name = counter.key[2]
            stored += {(name, f): getattr(counter, f) for f in ("running", "tickets", "waiting")}
            most = self._rules[limit_counters.limit_and_key(name)[0]][0]
            assert counts[name, "running"] <= most, f"more than {most} run under {name!r}"
        assert stored == counts, f"the gates count {stored}, and their activities {counts}"
