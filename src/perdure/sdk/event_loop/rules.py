"""Which rules a run's workflow tasks follow.

The order in which workflow code sees things decides its history, so a task must be replayed by the
rules that it ran by. A task says which with a flag in its `sdk_metadata`.
"""

import sys
from collections.abc import Sequence
from enum import Enum, auto

ORDERED_FLAG = 1
FIRST_PATCH_FLAG = 2**31  # flags from here up stand for retired patches


class Rules(Enum):
    # Up to Perdure 0.2.0, a task's events took effect together, and asyncio was the worker's own.
    # History does not say on which Python, and `asyncio.wait_for` changed in 3.12.
    BATCHED_3_11 = auto()
    BATCHED_3_12 = auto()
    # Events take effect one by one, and asyncio behaves alike on every Python.
    ORDERED = auto()


BATCHED_HERE, BATCHED_ELSEWHERE = Rules.BATCHED_3_11, Rules.BATCHED_3_12
if sys.version_info >= (3, 12):
    BATCHED_HERE, BATCHED_ELSEWHERE = BATCHED_ELSEWHERE, BATCHED_HERE


def checked(flags: Sequence[int]) -> Sequence[int]:
    if any(ORDERED_FLAG < flag < FIRST_PATCH_FLAG for flag in flags):
        raise RuntimeError("a later release of Perdure has advanced this run; upgrade the worker")
    return flags
