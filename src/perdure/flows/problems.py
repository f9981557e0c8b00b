"""What is wrong with a flow, and where."""

import difflib
import itertools
from collections.abc import Iterable

from msgspec import Struct

from perdure.core.errors import InvalidArgument


class Problem(Struct, frozen=True):
    step: str  # its id; empty for the flow as a whole
    field: str
    message: str
    is_warning: bool = False

    def __str__(self) -> str:
        step = self.step and f"step {self.step!r}"
        place = ", ".join(filter(None, (step, self.field and f"field {self.field!r}")))
        return ": ".join(filter(None, ("warning" * self.is_warning, place, self.message)))


class BadFlow(InvalidArgument):
    def __init__(self, problems: list[Problem]) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems

    def __reduce__(self) -> tuple[type, tuple[list[Problem]]]:
        return BadFlow, (self.problems,)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name[:100], list(itertools.islice(known, 500)), n=1)
    return f"; did you mean {close[0]!r}?" if close else ""
