"""Which variables are set at a point of a flow, whichever way it was reached."""

import functools
import operator
from collections.abc import Iterator
from dataclasses import dataclass, field, replace


@dataclass(frozen=True, slots=True)
class NameSet:
    """A set of names as the bits of a number, so that a branch need not copy its scope."""

    bits: int = 0
    # Shared by all the sets of one flow.
    _places: dict[str, int] = field(default_factory=dict)
    _names: list[str] = field(default_factory=list)

    def _of(self, bits: int) -> "NameSet":
        return NameSet(bits, self._places, self._names)

    def plus(self, name: str) -> "NameSet":
        if name not in self._places:
            self._places[name] = len(self._names)
            self._names.append(name)
        return self._of(self.bits | 1 << self._places[name])

    def minus(self, name: str) -> "NameSet":
        return self._of(self.bits ^ 1 << self._places[name]) if name in self else self

    def __or__(self, other: "NameSet") -> "NameSet":
        return self._of(self.bits | other.bits)

    def __and__(self, other: "NameSet") -> "NameSet":
        return self._of(self.bits & other.bits)

    def __sub__(self, other: "NameSet") -> "NameSet":
        return self._of(self.bits & ~other.bits)

    def __contains__(self, name: str) -> bool:
        return name in self._places and bool(self.bits >> self._places[name] & 1)

    def __iter__(self) -> Iterator[str]:
        bits = self.bits
        while bits:
            place = bits.bit_length() - 1
            yield self._names[place]
            bits ^= 1 << place


@dataclass
class Scope:
    certain: NameSet
    unawaited: NameSet
    doubtful: dict[str, str]  # why a name was last found not to be certain; one for the whole flow
    has_ended: bool = False  # by a Return or a Fail

    @classmethod
    def empty(cls) -> "Scope":
        return cls(none := NameSet(), none, {})

    def copy(self) -> "Scope":
        return replace(self)

    def doubt(self, other: "Scope", why: str) -> None:
        """Note the names of a path that may not have been taken."""
        self.doubtful.update(dict.fromkeys(other.certain - self.certain, why))


def meet(ends: list[Scope], why: str) -> Scope:
    """Where alternatives join."""
    going = [end for end in ends if not end.has_ended] or ends
    joined = replace(
        going[0],
        certain=functools.reduce(operator.and_, (end.certain for end in going)),
        unawaited=functools.reduce(operator.or_, (end.unawaited for end in going)),
    )
    for end in ends:
        joined.doubt(end, why)
    return joined
