"""Which variables are set at a point of a flow, whichever way it was reached."""

from dataclasses import dataclass, field


@dataclass
class Scope:
    certain: set[str] = field(default_factory=set)
    doubtful: dict[str, str] = field(default_factory=dict)  # why each other name may not be set
    unawaited: set[str] = field(default_factory=set)
    has_ended: bool = False  # by a Return or a Fail

    def copy(self) -> "Scope":
        return Scope(set(self.certain), dict(self.doubtful), set(self.unawaited), self.has_ended)

    def doubt(self, other: "Scope", why: str) -> None:
        """Note the names of a path that may not have been taken."""
        for name in other.certain - self.certain:
            self.doubtful[name] = why
        self.doubtful = other.doubtful | self.doubtful


def meet(ends: list[Scope], why: str) -> Scope:
    """Where alternatives join."""
    going = [end for end in ends if not end.has_ended] or ends
    joined = Scope(
        set.intersection(*(end.certain for end in going)),
        unawaited=set().union(*(end.unawaited for end in going)),
        has_ended=going[0].has_ended,
    )
    for end in ends:
        joined.doubt(end, why)
    return joined
