"""Finds variables whose value would depend on which concurrent pass or lane gets there first.

Only a variable that is set before the For Each or the Parallel is shared. An expression runs
without a break, so all may update such a variable from itself, as in `total + price`, or set it to
one constant, so long as nothing else inside reads it.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

from perdure.flows.scope import NameSet

# A "poll" is a read by a While's condition. An "update" sets a variable from itself.
UseKind: TypeAlias = Literal["read", "poll", "update", "set"]


class Use(NamedTuple):
    name: str
    kind: UseKind
    step: str
    field: str
    constant: str = ""  # the code of what is set, if that reads no variable

    @property
    def is_write(self) -> bool:
        return self.kind in ("update", "set")


def among_passes(uses: list[Use], shared: NameSet) -> Iterator[Use]:
    """For each variable at fault, the first step that sets it."""
    for [all_uses] in _by_name([uses], shared):
        writes = [use for use in all_uses if use.is_write]
        if writes and (len(writes) < len(all_uses) or not _commute(writes)):
            yield writes[0]


def among_lanes(lanes: list[list[Use]], shared: NameSet) -> Iterator[Use]:
    """As for passes, but a lane may wait in a While for what another sets."""
    for by_lane in _by_name(lanes, shared):
        writers = [lane for lane in by_lane if any(use.is_write for use in lane)]
        if len(by_lane) == 1 or not writers:
            continue
        writes = [use for lane in writers for use in lane if use.is_write]
        others = [use for lane in by_lane if lane is not writers[0] for use in lane]
        if len(writers) == 1:
            is_safe = all(use.kind == "poll" for use in others)
        else:
            is_read = any(use.kind == "read" for lane in by_lane for use in lane)
            is_polled = any(use.kind == "poll" for lane in writers for use in lane)
            is_safe = _commute(writes) and not is_read and not is_polled
        if not is_safe:
            yield writes[0]


def _by_name(lanes: list[list[Use]], shared: NameSet) -> list[list[list[Use]]]:
    """Each shared variable's uses, in each lane that has any."""
    found: dict[str, dict[int, list[Use]]] = defaultdict(lambda: defaultdict(list))
    for number, lane in enumerate(lanes):
        for use in lane:
            if use.name in shared:
                found[use.name][number].append(use)
    return [list(by_lane.values()) for by_lane in found.values()]


def _commute(writes: list[Use]) -> bool:
    """Whether no write undoes another."""
    first = writes[0].constant
    is_flag = bool(first) and all(use.constant == first for use in writes)
    return is_flag or all(use.kind == "update" for use in writes)
