"""Calls that the engine makes of itself, within a batch, under the same rules as any caller's."""

from typing import Any

from perdure.core.errors import DATABASE_TROUBLE, Refusal
from perdure.engine import UNFINISHED, Batch, Operation
from perdure.service.executions import plan


def perform(batch: Batch, request: Any) -> Any:
    """For methods that never wait. A refusal is raised, and leaves nothing changed."""
    operation = plan(request)
    assert isinstance(operation, Operation)
    mark = batch.mark()
    try:
        while (reply := operation.step(batch)) is UNFINISHED:
            pass
        return reply
    except Refusal:
        batch.undo_to(mark)
        raise


def raise_if_general(refusal: Refusal) -> None:
    """Trouble with the database is not one call's, and must fail the whole batch."""
    if isinstance(refusal, DATABASE_TROUBLE):
        raise refusal
