"""The seeded choices that a trace is made of."""

import random
from typing import Any

Fields = dict[str, Any]


def payload(data: bytes) -> Fields:
    return {"metadata": {"encoding": b"json/plain"}, "data": data}


class Dice:
    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)

    def _identity(self) -> Fields:
        return {"identity": self._one_of("ada", "bob", "eve")}

    def _payload(self) -> Fields:
        return payload(b"%d" % self._random.randrange(100))

    def _payloads(self) -> Fields | None:
        return self._mostly({"payloads": [self._payload()]}, None)

    def _chance(self, odds: float) -> bool:
        return self._random.random() < odds

    def _one_of(self, *choices: Any) -> Any:
        return self._random.choice(choices)

    def _mostly(self, usual: Any, *others: Any, odds: float = 0.8) -> Any:
        return usual if self._chance(odds) else self._one_of(*others)

    def _weighted(self, weights: dict[Any, float]) -> Any:
        return self._random.choices(list(weights), list(weights.values()))[0]
