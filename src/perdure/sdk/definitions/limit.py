"""Limits that the engine holds across all workers."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime, timedelta
from typing import Any

import msgspec
from temporalio.api.common.v1 import Header

from perdure.core import limit_counters
from perdure.core.errors import InvalidArgument
from perdure.protocol.limits import LimitState
from perdure.sdk.activity_context import to_cost
from perdure.sdk.durations import Duration, optional_datetime, to_span


@dataclass(frozen=True)
class Limit:
    """At most `concurrent` attempts at once, and at most `rate` starts in any span of `per`.

    With `key`, a function of the activity's arguments, each key has a limit of its own.
    Activities that give the same `name` share a limit. With `cost`, another such function, an
    attempt counts as that much of the rate, until `context.spend` gives its true cost.
    """

    concurrent: int | None = None
    rate: int | None = None
    per: Duration = 1
    key: Callable[..., object] | None = None
    _: KW_ONLY
    name: str | None = None
    cost: Callable[..., float] | None = None
    rule: limit_counters.Rule = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.concurrent is None and self.rate is None:
            raise InvalidArgument("a Limit needs concurrent=, rate= or both")
        for what, count in (("concurrent", self.concurrent), ("rate", self.rate)):
            if count is not None and (type(count) is not int or count < 1):
                advice = "; for a slower rate, lengthen per=" if what == "rate" else ""
                raise InvalidArgument(f"{what} is a whole number from 1 up, not {count!r}{advice}")
        if self.key is not None and not callable(self.key):
            raise TypeError("key is a function of the activity's arguments, such as lambda x: x.id")
        if self.cost is not None and not callable(self.cost):
            raise TypeError(
                "cost is a function of the activity's arguments, such as lambda x: len(x)"
            )
        if self.cost is not None and self.rate is None:
            raise InvalidArgument("a cost counts towards a rate, so this Limit needs rate=")
        if self.name is not None:
            limit_counters.check_name(self.name)
        rule = limit_counters.checked_rule(self.concurrent, self.rate, to_span(self.per, "per"))
        object.__setattr__(self, "rule", rule)

    def named_for(self, activity: str) -> str:
        return self.name or (activity if self.key is None else f"{activity}/key")


def listed(given: Mapping[str, Any]) -> Sequence[Limit]:
    limits = given.get("limit") or ()
    return (limits,) if isinstance(limits, Limit) else limits


def check(given: Mapping[str, Any]) -> None:
    limits = listed(given)
    if not isinstance(limits, list | tuple) or not all(isinstance(one, Limit) for one in limits):
        raise TypeError(f"limit takes a perdure.Limit, or a list of them; not {limits!r}")
    if len({one.named_for(given["name"]) for one in limits}) < len(limits):
        raise InvalidArgument(
            f"two limits of {given['name']} would have one name; give one a name="
        )
    if limits and given.get("local"):
        raise InvalidArgument("a local activity passes no queue, so it cannot have a limit")


def asked(
    name: str, limits: Iterable[Limit], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> list[limit_counters.Asked]:
    """`args` and `kwargs` are the call's, with the defaults filled in."""
    found = []
    for one in limits:
        key = None if one.key is None else _text(one.key(*args, **kwargs), name)
        cost = (
            None if one.cost is None else to_cost(one.cost(*args, **kwargs), f"the cost of {name}")
        )
        if cost and one.rate and cost > one.rate:
            raise InvalidArgument(
                f"this call of {name} costs {cost:,}, and its limit allows only {one.rate:,} in a "
                "whole period, so it could never start"
            )
        found.append(limit_counters.Asked(one.named_for(name), one.rule, key, cost))
    return found


def header(given: Mapping[str, Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> bytes:
    return _header(*asked(given["name"], listed(given), args, kwargs))


@functools.lru_cache(maxsize=2048)
def _header(*asked: limit_counters.Asked) -> bytes:
    limit_counters.write_header(header := Header(), asked)
    return header.SerializeToString()


def _text(key: object, activity: str) -> str:
    if isinstance(key, str):
        return key
    if type(key) is int:
        return str(key)
    try:
        # Not str(), which for many objects differs from process to process.
        plain = msgspec.to_builtins(key, order="deterministic")
    except TypeError:
        raise TypeError(f"the limit key of {activity} must be a plain value, not {key!r}") from None
    return plain if isinstance(plain, str) else msgspec.json.encode(plain).decode()


@dataclass(frozen=True)
class LimitInfo:
    name: str
    concurrent: int | None
    rate: int | None
    per: timedelta
    set_by_operator: bool
    running: int
    waiting: int
    waiting_by_key: dict[str, int]  # for the busiest keys
    used: int = 0  # of its rate, within the last period; under the busiest key, if it has keys
    held_until: datetime | None = None

    @classmethod
    def of(cls, state: LimitState) -> "LimitInfo":
        return cls(
            state.name,
            state.concurrent,
            state.rate,
            timedelta(seconds=state.per_seconds),
            state.set_by_operator,
            state.running,
            state.waiting,
            {load.key: load.waiting for load in state.busiest_keys},
            state.used,
            optional_datetime(state.held_until),
        )
