"""What is wrong with a value, and where in it."""

from typing import Any

_MOST_STEPS = 20


class Fault(ValueError):
    """Each container that it rises through adds its step of the path."""

    def __init__(self, problem: str) -> None:
        self.problem, _, inner = problem.partition(" - at `$")  # as msgspec words it
        self._steps = [inner.removesuffix("`")] if inner else []

    def under(self, key: Any) -> "Fault":
        is_word = isinstance(key, str) and key.isidentifier()
        self._steps.append(f".{key:.60}" if is_word else f"[{key!r:.60}]")
        return self

    def __str__(self) -> str:
        path = "".join(self._steps[::-1][:_MOST_STEPS]) + "…" * (len(self._steps) > _MOST_STEPS)
        return f"{self.problem} - at `${path}`" if path else self.problem


class UnknownType(Fault):
    """A part is of a type that has no JSON."""


class OtherVersion(Fault):
    """The sender's classes are not this process's, which a deploy can mend."""
