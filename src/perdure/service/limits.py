"""Listing limits, and an operator's edits to them."""

import heapq
import math

from perdure.core import declaring, limit_counters
from perdure.core.declared_options import DeclaredOptions
from perdure.core.limit_counters import Limit, LimitCounter
from perdure.core.time import SECOND, Instant
from perdure.engine import Batch, Operation, Read, Reader, admission
from perdure.engine.limiter import Limiter
from perdure.protocol import limits, messages
from perdure.service import lookup

_KEYS_SHOWN = 20


def set_limit(request: limits.SetLimit) -> Operation:
    name, rule = limit_counters.check_name(request.name), None
    if request.concurrent is not None or request.rate is not None:
        per = round(request.per_seconds * SECOND) if math.isfinite(request.per_seconds) else 0
        rule = limit_counters.checked_rule(request.concurrent, request.rate, per)

    def step(batch: Batch) -> messages.Done:
        namespace = lookup.namespace(batch, request.namespace)
        declaring.set_by_operator(batch, namespace, name, rule)
        if rule is not None:
            admission.settle(batch)
            (gatekeeper := Limiter(batch)).count_running(namespace.key, name)
            gatekeeper.finish()
        return messages.Done()

    return Operation(step)


def list_limits(request: limits.ListLimits) -> Read:
    def run(reader: Reader, now: Instant) -> limits.Limits:
        known = lookup.read_namespace(reader, request.namespace).limits
        if request.with_unused:
            declared = reader.load_all(DeclaredOptions, request.namespace)
            known = {x.name: Limit(by_code=x.rule) for one in declared for x in one.limits} | known
        else:
            known = {name: one for name, one in known.items() if one.by_code or one.by_operator}
        by_name: dict[str, list[LimitCounter]] = {}
        for counter in reader.load_all(LimitCounter, request.namespace):
            by_name.setdefault(limit_counters.limit_and_key(counter.key[2])[0], []).append(counter)
        return limits.Limits(
            [_state(name, known[name], by_name.get(name, []), now) for name in sorted(known)]
        )

    return Read(run)


def _state(
    name: str, limit: Limit, its_counters: list[LimitCounter], now: Instant
) -> limits.LimitState:
    rule = limit.rule()
    loads = (
        limits.KeyLoad(key, counter.running, counter.waiting)
        for counter in its_counters
        if (key := limit_counters.limit_and_key(counter.key[2])[1]) is not None
        and counter.running + counter.waiting
    )
    return limits.LimitState(
        name,
        rule.concurrent,
        rule.rate,
        rule.per / SECOND,
        limit.by_operator is not None,
        sum(counter.running for counter in its_counters),
        sum(counter.waiting for counter in its_counters),
        heapq.nlargest(_KEYS_SHOWN, loads, key=lambda load: (load.waiting, load.running)),
        max((sum(n for _, n in one.recent_starts(rule, now)) for one in its_counters), default=0),
        max((one.held_until for one in its_counters if one.held_until > now), default=0),
    )
