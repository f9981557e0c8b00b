"""What a flow may spend. It is counted, not timed, so that a replay stops at the same point."""

from perdure.sdk.errors import Fail
from perdure.sdk.workflow.patches import patched
from perdure.sdk.workflow.run import Run

MIB = 1024 * 1024
MOST_BUILT = 16 * MIB  # by the operations of one expression, or of one call's arguments
# Between two waits.
MOST_STEPS = 50_000
MOST_KEPT = 256 * MIB  # by steps
MOST_WORK = 512 * MIB  # that operations go through
_WORK_OF_A_CALL = 256  # so that very many small operations end too


class Budget:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._task = self._steps = self._kept = self._work = 0
        self.built = 0

    def step(self) -> None:
        self._renew()
        self._steps += 1
        self.keep(0)

    def keep(self, size: int) -> None:
        """An expression has ended, and its value is of this size."""
        self._renew()
        self._kept += size
        self.built = 0
        if self._steps > MOST_STEPS or self._kept > MOST_KEPT:
            raise _too_busy(f"took {MOST_STEPS:,} steps, or made {MOST_KEPT // MIB} MiB of values,")

    def scan(self, size: int) -> None:
        """An operation is about to go through a value."""
        self._renew()
        self._work += size + _WORK_OF_A_CALL
        if self._work > MOST_WORK:
            refuse(_too_busy(f"went through {MOST_WORK // MIB} MiB of values"))

    def build(self, size: int) -> None:
        """An operation is about to make a value."""
        self.scan(size)
        self.built += size
        if self.built > MOST_BUILT:
            self.built = 0
            why = f"its parts exceed {MOST_BUILT // MIB} MiB; move the work into an activity"
            refuse(ValueError(f"an expression is too large: {why}"))

    def _renew(self) -> None:
        if self._task != self._run.task_id:
            self._task = self._run.task_id
            self._steps = self._kept = self._work = self.built = 0


def refuse(error: Exception) -> None:
    """A run that got past this point under 0.2.0, which had no such limit, must still replay."""
    if patched("flow-limits"):
        raise error


def _too_busy(what: str) -> Fail:
    advice = "end its loop, or move the work into an activity"
    return Fail(f"the flow {what} without waiting for anything; {advice}", type="FlowTooBusy")
