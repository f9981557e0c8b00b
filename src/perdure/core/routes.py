"""Which workers may be given a task.

A task's route is its function's origin and name. The origin tells namesakes apart: it is
`module:class#fingerprint` for a call to a Python function that has no explicit name. A call by name
has none, and goes to any function of that name. A `Hold` may stand before them, and says which
builds may take the task.
"""

import base64
import functools
import hashlib
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

from temporalio.api.common.v1 import Header

# The field of an activity's or a workflow's header that carries its origin, as UTF-8.
HEADER = "perdure-origin"
# These keep a route, with its namespace and queue, within a row of PostgreSQL's indexes.
ORIGIN_BYTES = 160
_NAME_CHARACTERS = 100
ANY_WORKER = ""  # in place of a route

# How the origins that a name stands for begin. A name with no entry stands for all.
Accepted: TypeAlias = dict[str, tuple[str, ...]]


BOUND = "="  # only to its build
OWN = "~"  # to its build, as long as that has a worker
MOVABLE = ">"  # to a better build than its own, if one can replay it


class Hold(NamedTuple):
    """Builds are named by their tags here, which are short enough for an index."""

    mode: str = ""  # none for new work, which follows the current build
    tag: str = ""
    share: float | None = None  # it is in every ramp of at least this percentage
    refused: tuple[str, ...] = ()  # the builds that could not replay it

    def text(self) -> str:
        if not self.mode and self.share is None:
            return ""
        share = "" if self.share is None else f"{self.share:.9g}"
        return f"#{','.join((self.mode, self.tag, share, *self.refused))}|"


@functools.lru_cache(maxsize=1024)
def hold_of(route: str) -> Hold:
    if not route.startswith("#"):
        return Hold()
    mode, tag, share, *refused = route[1 : route.index("|")].split(",")
    return Hold(mode, tag, float(share) if share else None, tuple(refused))


@functools.lru_cache(maxsize=1024)
def tag_of(build: str) -> str:
    return build and base64.urlsafe_b64encode(hashlib.sha256(build.encode()).digest()).decode()[:6]


def route(name: str, origin: str, hold: str = "") -> str:
    return f"{hold}{origin}|{name[:_NAME_CHARACTERS]}"


def name_and_origin(route: str) -> tuple[str, str]:
    if route.startswith("#"):
        route = route.partition("|")[2]
    origin, _, name = route.partition("|")
    return name, origin


class Served:
    """What a worker runs from one queue."""

    def __init__(
        self, names: Iterable[str], accepted: Mapping[str, tuple[str, ...]], loads_flows: bool
    ) -> None:
        self.accepted = {name[:_NAME_CHARACTERS]: accepted.get(name, ("",)) for name in names}
        self._loads_flows = loads_flows  # so it runs any `name@version`

    def takes(self, route: str) -> bool:
        name, origin = name_and_origin(route)
        if (accepted := self.accepted.get(name)) is None:
            return route == ANY_WORKER or (self._loads_flows and "@" in name)
        return not origin or origin.startswith(accepted)

    def has_namesake(self, route: str) -> bool:
        return name_and_origin(route)[0] in self.accepted and not self.takes(route)


def origin_in(header: Header) -> str:
    if HEADER not in header.fields:
        return ""
    data = header.fields[HEADER].data
    if len(data) > ORIGIN_BYTES or b"\0" in data or b"|" in data or data.startswith(b"#"):
        return ""  # not one that the SDK wrote
    return data.decode(errors="ignore")


def shown(name: str, origin: str) -> str:
    """As Python spells it, such as `shop.billing.Cards.charge`."""
    return ".".join(filter(None, (*origin.partition("#")[0].split(":"), name)))
