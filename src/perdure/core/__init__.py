"""The rules: a record, an event and the time give the next record. No I/O, clock or randomness.

Every piece of state is an immutable record. A rule reads and puts records through `Records`, and
lists no effects: each record says when it must be woken and where it waits, and the store follows.
`activity`, `workflow` and `schedule` have each kind's lifecycle.
"""
