"""What wakes the records that outlast a run's own turn."""

import logging

from perdure.core.workflow import cleanup
from perdure.core.workflow.state import Alert, Cleanup
from perdure.engine import timers
from perdure.engine.batch import Batch

log = logging.getLogger("perdure.engine")


@timers.wakes(Cleanup)
def _clean_up(batch: Batch, due: Cleanup) -> None:
    """It uses up the timers' share of the turn, so that nothing that is due later passes it."""
    enough = batch.mark() + timers.MOST_CHANGES
    while batch.mark() < enough and cleanup.step(batch, int(due.key[2])):
        pass


@timers.wakes(Alert)
def _log(batch: Batch, alert: Alert) -> None:
    log.log(logging.ERROR if alert.is_error else logging.WARNING, "%s", alert.text)
    batch.remove(alert)
