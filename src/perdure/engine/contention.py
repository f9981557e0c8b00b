"""Records that several engines keep changing, such as a busy limit's counts.

Racing for those would have most batches run twice. So an engine that has lost a race for one takes
turns at it with the others, for as long as they go on changing it.
"""

from collections.abc import Set
from typing import Any

from perdure.core.time import SECOND, Instant

_MEMORY = SECOND
_MOST = 100


class Contention(dict[Any, Instant]):
    """Their keys, and when another engine last changed each."""

    def __init__(self) -> None:
        self._suspects: Set[Any] = frozenset()

    def note_conflict(self, changed: Set[Any]) -> None:
        self._suspects = changed

    def note_news(self, changed_elsewhere: Set[Any], now: Instant) -> None:
        lost, self._suspects = self._suspects & changed_elsewhere, frozenset()
        for key, at in list(self.items()):
            if key in changed_elsewhere:
                self[key] = now
            elif abs(now - at) > _MEMORY:
                del self[key]
        if len(self) + len(lost) <= _MOST:
            self.update(dict.fromkeys(lost, now))
