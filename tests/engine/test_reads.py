"""Lists and counts run beside each other, and stop when nobody waits for them."""

import threading

import pytest

from perdure.core.errors import Unanswered
from perdure.engine import Read
from perdure.protocol import messages
from tests.harness import NAMESPACE, Pending

ENDLESS = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT count(*) FROM n"


def endless_read(engine, patience=None):
    pending, began = Pending(None, patience), threading.Event()
    engine.engine.read(pending.call, Read(lambda r, _: began.set() or r._query(ENDLESS, ())))
    assert began.wait(30)
    return pending


def test_costly_reads_hold_up_no_other_and_end_with_their_callers(engine):
    costly = [endless_read(engine) for _ in range(5)]
    assert engine.call(messages.ListExecutions(NAMESPACE, "")).entries == []
    for pending in costly:
        assert not pending.done
        pending.call.abandoned = True
    assert all(pending.answered.wait(30) for pending in costly)
    assert engine.call(messages.ListExecutions(NAMESPACE, "")).entries == []


def test_a_read_has_a_deadline(engine):
    pending = endless_read(engine, patience=0.2)
    assert pending.answered.wait(30)
    with pytest.raises(Unanswered, match="narrow its filter"):
        _ = pending.reply
