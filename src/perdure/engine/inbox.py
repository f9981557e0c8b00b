"""Starts what applications have committed to the inbox.

A row is deleted in the commit that starts its work, and one batch at a time may take rows. So each
starts exactly once, in whatever order the applications' transactions commit.
"""

import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import msgspec

from perdure.core.errors import DATABASE_TROUBLE, Internal, InvalidArgument, Refusal
from perdure.engine.batch import Batch
from perdure.engine.isolation import blame
from perdure.engine.operations import Operation, preload
from perdure.store import inbox
from perdure.store.inbox import Letter, entries, resolve

__all__ = ["PLANNERS", "Letter", "drain", "entries", "resolve"]

log = logging.getLogger("perdure.engine")

# By the name of the method. The service fills it.
PLANNERS: dict[str, Callable[[Letter], Operation]] = {}

_TURN = -1  # the timers have those from 0 up
_MOST_PER_BATCH = 500
_MOST_BYTES = 8 * 1024 * 1024
_LONGEST_REASON = 2000


def drain(batch: Batch, broken: Collection[Any], one_by_one: bool) -> None:
    """`one_by_one` writes each start at once, to find a row that the database refuses."""
    database = batch.store.database
    letters = database.try_turns([_TURN], 1) and inbox.waiting(
        database, _MOST_PER_BATCH, _MOST_BYTES
    )
    # It stays set if this batch fails, so that the next try meets the same rows.
    database.has_mail = bool(letters)
    if not letters:
        return
    batch.flush()
    plans = {letter.request_id: _plan(letter, broken) for letter in letters}
    with suppress(msgspec.DecodeError):  # the start that meets the damaged row takes the blame
        preload(batch, [plan for plan in plans.values() if isinstance(plan, Operation)])
    started = []
    for request_id, plan in plans.items():
        try:
            refusal = _start(batch, plan) if isinstance(plan, Operation) else plan
            if refusal is None and one_by_one:
                batch.flush()
                inbox.remove(database, [request_id])
            elif refusal is None:
                started.append(request_id)
        except Exception as error:
            raise blame(("inbox", request_id), error) from error
        if refusal is not None:
            reason = str(refusal)[:_LONGEST_REASON].replace("\0", "")
            log.warning("the start %r is kept in the inbox: %s", request_id[:100], reason)
            inbox.refuse(database, request_id, reason, batch.now)
    inbox.remove(database, started)


def _plan(letter: Letter, broken: Collection[Any]) -> Operation | Refusal:
    if ("inbox", letter.request_id) in broken:
        return Internal("starting it failed with an internal error, which is in the engine's log")
    if letter.method not in PLANNERS:
        return InvalidArgument(f"its method must be one of {', '.join(PLANNERS)}")
    try:
        return PLANNERS[letter.method](letter)
    except Refusal as refusal:
        return refusal
    except Exception as error:
        raise blame(("inbox", letter.request_id), error) from error


def _start(batch: Batch, operation: Operation) -> Refusal | None:
    mark = batch.mark()
    try:
        operation.step(batch)
    except DATABASE_TROUBLE:
        raise
    except Refusal as refusal:
        batch.undo_to(mark)
        return refusal
    return None
