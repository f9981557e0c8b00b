"""The calls that wait for a turn.

They run in the order in which they came, as long as one batch can take them all. Once they pile
up, those that finish or keep work go ahead of the others.
"""

from collections import deque

from perdure.engine.operations import Operation

_BATCH_CALLS = 1000
_BATCH_BYTES = 16 * 1024 * 1024
# The others get one place in this many, so that a status check is answered under any load.
_OTHERS_SHARE = 10


class Lanes:
    def __init__(self) -> None:
        self.bytes = 0
        self._new: list[Operation] = []
        self._ahead: deque[Operation] = deque()
        self._others: deque[Operation] = deque()
        self._most = _BATCH_CALLS  # about as many as a turn has time for

    def __len__(self) -> int:
        return len(self._new) + len(self._ahead) + len(self._others)

    @property
    def keeps_workers_waiting(self) -> bool:
        return bool(self._ahead)

    def add(self, operation: Operation) -> None:
        self._new.append(operation)
        self.bytes += operation.size

    def take(self) -> list[Operation]:
        """The next batch."""
        new, self._new = self._new, []
        is_piled_up = self._ahead or self._others
        if not is_piled_up and len(new) <= self._most and self.bytes <= _BATCH_BYTES:
            self.bytes = 0
            return new
        for operation in new:
            self._lane_of(operation).append(operation)
        taken: list[Operation] = []
        most, enough = self._most, self.bytes - _BATCH_BYTES
        turns = (self._others, most // _OTHERS_SHARE), (self._ahead, most), (self._others, most)
        for lane, until in turns:
            while lane and len(taken) < until and self.bytes > enough:
                taken.append(lane.popleft())
                self.bytes -= taken[-1].size
        return taken

    def put_back(self, left_over: list[Operation], done: int) -> None:
        """After each batch. The next one is sized by how far this one got."""
        for operation in reversed(left_over):
            self._lane_of(operation).appendleft(operation)
            self.bytes += operation.size
        if left_over and done:
            self._most = max(done, _OTHERS_SHARE)
        elif done:
            self._most = min(self._most * 3 // 2, _BATCH_CALLS)

    def take_all(self) -> list[Operation]:
        taken = [*self._ahead, *self._others, *self._new]
        self._new, self._ahead, self._others, self.bytes = [], deque(), deque(), 0
        return taken

    def _lane_of(self, operation: Operation) -> deque[Operation]:
        return self._ahead if operation.ends_work else self._others
