"""How a namespace learns its limits: from the activities that carry them, or from an operator."""

from msgspec.structs import replace
from temporalio.api.common.v1 import Header

from perdure.core import gates
from perdure.core.errors import InvalidArgument
from perdure.core.gates import Asked, Gate, Limit
from perdure.core.namespace import Namespace
from perdure.core.records import Records

_MOST_LIMITS = 1000


def asked_in(header: Header) -> list[Asked]:
    payload = header.fields.get(gates.HEADER)
    return [] if payload is None else gates.read_header(payload.data)


def declare(records: Records, name: str, asked: list[Asked]) -> tuple[str, ...]:
    """Note the rules that the code now gives. The result is the activity's gates."""
    if not asked or (namespace := records.get(Namespace, name)) is None:
        return ()
    known = namespace.limits
    changes = {
        one.name: replace(known.get(one.name, Limit()), by_code=one.rule)
        for one in asked
        if one.name not in known or known[one.name].by_code != one.rule
    }
    if changes:
        change_limits(records, namespace, {**known, **changes})
    return gates.gates_of(asked)


def change_limits(records: Records, namespace: Namespace, limits: dict[str, Limit]) -> None:
    if len(limits) > _MOST_LIMITS:
        raise InvalidArgument(f"a namespace has at most {_MOST_LIMITS} limits; use keys, not names")
    records.put(replace(namespace, limits=limits))
    old = namespace.limits
    edited = {name for name in old if old[name].rule() != limits.get(name, Limit()).rule()}
    for gate in records.all(Gate, namespace.key) if edited else ():
        if gate.waiting and gates.limit_and_key(gate.key[2])[0] in edited:
            records.put(replace(gate, check_at=records.now))  # there may be room now
