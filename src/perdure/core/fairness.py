"""Shares a priority level of a queue among fairness keys, by their weights.

Each task gets a rank, which orders the queue in place of its due time. A key's tasks are ranked
one stride apart, and a heavier key has a shorter stride. A key with nothing waiting begins at
the rank that was served last, so it neither waits behind a backlog nor saves up turns.
"""

from collections.abc import Mapping

from perdure.core.options import Priority
from perdure.core.record import Value

_STRIDE = 10_000
_LIGHTEST, _HEAVIEST = 0.001, 1000
# Keys beyond these begin again at the front, which favours those with little waiting.
_MOST_KEYS = 500


class Shares(Value, frozen=True):
    served: int
    last_ranks: Mapping[str, int]


def rank(
    shares: Shares, tasks: list[Priority], weights: Mapping[str, float]
) -> tuple[Shares, list[int]]:
    last = {key: rank for key, rank in shares.last_ranks.items() if rank > shares.served}
    ranks = []
    for task in tasks:
        weight = min(
            max(weights.get(task.fairness_key, task.fairness_weight) or 1, _LIGHTEST), _HEAVIEST
        )
        ranks.append(last.get(task.fairness_key, shares.served) + round(_STRIDE / weight))
        last[task.fairness_key] = ranks[-1]
    if len(last) > _MOST_KEYS:
        last = dict(sorted(last.items(), key=lambda entry: entry[1])[-_MOST_KEYS:])
    return Shares(shares.served, last), ranks


def serve(shares: Shares, rank: int) -> Shares | None:
    """None once every ranked task has been served."""
    if rank >= max(shares.last_ranks.values(), default=0):
        return None
    return Shares(max(shares.served, rank), shares.last_ranks)
