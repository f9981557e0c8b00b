"""How a namespace learns its limits: from the activities that carry them, or from an operator."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace
from temporalio.api.common.v1 import Header

from perdure.core import gates, routes
from perdure.core.errors import InvalidArgument
from perdure.core.gates import Asked, Gate, Limit
from perdure.core.namespace import Namespace
from perdure.core.records import Records

_MOST_LIMITS = 1000
_CACHED_HEADER_BYTES = 2048


class Declared(NamedTuple):
    """What an activity's header says of its limits and its origin."""

    asked: Sequence[Asked] = ()
    gates: tuple[str, ...] = ()
    origin: str = ""


def asked_in(header: bytes) -> Declared:
    # Calls repeat their header, or one of a few for each key.
    return _cached(header) if len(header) < _CACHED_HEADER_BYTES else _read(header)


def _read(header: bytes) -> Declared:
    parsed = Header.FromString(header)
    payload = parsed.fields.get(gates.HEADER)
    asked = [] if payload is None else gates.read_header(payload.data)
    return Declared(asked, gates.gates_of(asked), routes.origin_in(parsed))


_cached = functools.lru_cache(maxsize=2048)(_read)


def declare(records: Records, name: str, declared: Declared) -> tuple[str, ...]:
    """Note the rules that the code now gives. The result is the activity's gates."""
    for one in declared.asked:
        if (namespace := records.get(Namespace, name)) is None:
            return ()
        limit = namespace.limits.get(one.name) or Limit()
        if limit.by_code != one.rule:
            changed = namespace.limits | {one.name: replace(limit, by_code=one.rule)}
            change_limits(records, namespace, changed)
    return declared.gates


def recall(records: Records, namespace: Namespace, declared: Declared) -> None:
    """Bring back the rules that were forgotten while an activity waited for its time."""
    missing = {one.name: Limit(one.rule) for one in declared.asked}
    records.put(replace(namespace, limits=missing | namespace.limits))


def _in_use(records: Records, namespace: Namespace, limits: dict[str, Limit]) -> dict[str, Limit]:
    busy = set()
    for gate in records.all(Gate, namespace.key):
        name = gates.limit_and_key(gate.key[2])[0]
        if name in limits and not gate.is_idle(limits[name].rule(), records.now):
            busy.add(name)
    return {
        name: limit
        for name, limit in limits.items()
        if name in busy or limit.by_operator or name not in namespace.limits
    }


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
    for gate in records.all(Gate, namespace.key) if edited else ():
        if gate.waiting and gates.limit_and_key(gate.key[2])[0] in edited:
            records.put(replace(gate, check_at=records.now))  # there may be room now
