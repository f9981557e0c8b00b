"""How a namespace learns its limits: from the activities that carry them, or from an operator."""

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace
from temporalio.api.common.v1 import Header

from perdure.core import limit_counters, routes
from perdure.core.errors import InvalidArgument
from perdure.core.limit_counters import Asked, Limit, LimitCounter, Rule
from perdure.core.namespace import Namespace
from perdure.core.records import Records

_MOST_LIMITS = 1000
_CACHED_HEADER_BYTES = 2048


class Declared(NamedTuple):
    """What an activity's header says of its limits and its origin."""

    asked: Sequence[Asked] = ()
    counters: tuple[str, ...] = ()
    origin: str = ""
    costs: tuple[tuple[str, int], ...] = ()


def asked_in(header: bytes) -> Declared:
    # Calls repeat their header, or one of a few for each key.
    return _cached(header) if len(header) < _CACHED_HEADER_BYTES else _read(header)


def _read(header: bytes) -> Declared:
    parsed = Header.FromString(header)
    payload = parsed.fields.get(limit_counters.HEADER)
    asked = [] if payload is None else limit_counters.read_header(payload.data)
    costs = tuple((one.counter(), one.cost) for one in asked if one.cost is not None)
    return Declared(asked, limit_counters.counters_of(asked), routes.origin_in(parsed), costs)


_cached = functools.lru_cache(maxsize=2048)(_read)


def declare(records: Records, name: str, declared: Declared) -> tuple[str, ...]:
    """Note the rules that the code now gives. The result is the activity's counters."""
    for one in declared.asked:
        if (namespace := records.get(Namespace, name)) is None:
            return ()
        limit = namespace.limits.get(one.name) or Limit()
        if limit.by_code != one.rule:
            changed = namespace.limits | {one.name: replace(limit, by_code=one.rule)}
            change_limits(records, namespace, changed)
    return declared.counters


def declare_for_worker(
    records: Records, namespace: Namespace, before: Iterable[Asked], now: Iterable[Asked]
) -> None:
    """Calls that wait, and old callers, still carry the rules of the code that is replaced."""
    limits = dict(namespace.limits)
    rules = {one.name: None for one in before} | {one.name: one.rule for one in now}
    for name, rule in rules.items():
        limit = limits.pop(name, Limit())
        is_outdated = rule and limit.by_code and limit.by_code == limit.by_worker
        limit = replace(limit, by_worker=rule, by_code=rule if is_outdated else limit.by_code)
        if limit != Limit():
            limits[name] = limit
    if limits != namespace.limits:
        change_limits(records, namespace, limits)


def recall(records: Records, namespace: Namespace, declared: Declared) -> None:
    """Bring back the rules that were forgotten while an activity waited for its time."""
    missing = {one.name: Limit(one.rule) for one in declared.asked}
    records.put(replace(namespace, limits=missing | namespace.limits))


def _in_use(records: Records, namespace: Namespace, limits: dict[str, Limit]) -> dict[str, Limit]:
    busy = set()
    for counter in records.all(LimitCounter, namespace.key):
        name = limit_counters.limit_and_key(counter.key[2])[0]
        if name in limits and not counter.is_idle(limits[name].rule(), records.now):
            busy.add(name)
    return {
        name: limit
        for name, limit in limits.items()
        if name in busy or limit.by_operator or name not in namespace.limits
    }


def set_by_operator(records: Records, namespace: Namespace, name: str, rule: Rule | None) -> None:
    edited = replace(namespace.limits.get(name, Limit()), by_operator=rule)
    rules = {**namespace.limits, name: edited}
    if edited == Limit():
        del rules[name]
    change_limits(records, namespace, rules)


def change_limits(records: Records, namespace: Namespace, limits: dict[str, Limit]) -> None:
    if len(limits) > max(_MOST_LIMITS, len(namespace.limits)):
        limits = _in_use(records, namespace, limits)
        if len(limits) > _MOST_LIMITS:
            raise InvalidArgument(
                f"a namespace has at most {_MOST_LIMITS} limits in use; use keys, not names"
            )
    records.put(replace(namespace, limits=limits))
    old = namespace.limits
    edited = {name for name in old if old[name].rule() != limits.get(name, Limit()).rule()}
    for counter in records.all(LimitCounter, namespace.key) if edited else ():
        if counter.waiting and limit_counters.limit_and_key(counter.key[2])[0] in edited:
            records.put(replace(counter, check_at=records.now))  # there may be room now
