"""Activities that compete for one limit, and for one with a key, so that gates are hot rows."""

import json
from collections import Counter

from temporalio.api.common.v1 import Header, Payload

from perdure.core import gates
from perdure.core.activity.state import RUNNING, Activity, Standing
from perdure.core.gates import Gate
from perdure.core.lease import Lease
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
        shared = gates.Asked("shared", gates.Rule(*self._rules["shared"]))
        self.world.workers.declared_limits[self.prefix] = [shared]
        super().begin()

    def extras(self):
        keys = {"shared": None, "keyed": self.chance.choice("ab")}
        names = self.chance.choice([["shared"], ["keyed"], ["shared", "keyed"]])
        asked = [{"name": name, "rule": self._rules[name], "key": keys[name]} for name in names]
        header = Header(fields={gates.HEADER: Payload(data=json.dumps(asked).encode())})
        if self.chance.random() < 0.2:
            return {}  # started by name
        return {"header": header, "priority": {"fairness_key": self.chance.choice(["", "a", "b"])}}

    def on_commit(self, changes):
        ledger, counts = self.world.ledger, Counter()
        for activity in ledger.of(Activity):
            for position, gate in enumerate(activity.gates):
                if activity.phase in RUNNING:
                    counts[gate, "running"] += 1
                elif activity.standing is not Standing.OUTSIDE and position <= activity.tickets:
                    counts[gate, "tickets" if position < activity.tickets else "waiting"] += 1
        for lease in ledger.of(Lease):
            counts.update(
                (gate, "running") for one in lease.stragglers.values() for gate in one.gates
            )
        stored = Counter()
        for gate in ledger.of(Gate):
            name = gate.key[2]
            stored += {(name, f): getattr(gate, f) for f in ("running", "tickets", "waiting")}
            most = self._rules[gates.limit_and_key(name)[0]][0]
            assert counts[name, "running"] <= most, f"more than {most} run under {name!r}"
        assert stored == counts, f"the gates count {stored}, and their activities {counts}"
