"""How a namespace learns its limits: from the activities that carry them, or from an operator."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace
from temporalio.api.common.v1 import Header

from perdure.core import gates
from perdure.core.errors import InvalidArgument
from perdure.core.gates import Asked, Gate, Limit
from perdure.core.namespace import Namespace
from perdure.core.records import Records

_MOST_LIMITS = 1000
_CACHED_HEADER_BYTES = 2048


class Declared(NamedTuple):
    """The limits that an activity carries."""

    asked: Sequence[Asked] = ()
    gates: tuple[str, ...] = ()


def asked_in(header: bytes) -> Declared:
    # Calls repeat their header, or one of a few for each key.
    return _cached(header) if len(header) < _CACHED_HEADER_BYTES else _read(header)


def _read(header: bytes) -> Declared:
    payload = Header.FromString(header).fields.get(gates.HEADER)
    asked = [] if payload is None else gates.read_header(payload.data)
    return Declared(asked, gates.gates_of(asked))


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


def change_limits(records: Records, namespace: Namespace, limits: dict[str, Limit]) -> None:
    if len(limits) > _MOST_LIMITS:
        raise InvalidArgument(f"a namespace has at most {_MOST_LIMITS} limits; use keys, not names")
    records.put(replace(namespace, limits=limits))
    old = namespace.limits
    edited = {name for name in old if old[name].rule() != limits.get(name, Limit()).rule()}
    for gate in records.all(Gate, namespace.key) if edited else ():
        if gate.waiting and gates.limit_and_key(gate.key[2])[0] in edited:
            records.put(replace(gate, check_at=records.now))  # there may be room now
