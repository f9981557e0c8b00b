"""A namespace: its own ids, queues and search attributes."""

from perdure.core.limit_counters import Limit
from perdure.core.record import Record, Value
from perdure.core.time import Instant, Span

DEFAULT_NAMESPACE = "default"


class BuildState(Value, frozen=True):
    """What dispatch must know of a build that has workers, or that an operator has chosen."""

    since: Instant  # when it was first seen, which says how new it is
    is_native: bool = True
    workers: int = 0  # only native ones are counted
    promoted_at: Instant = 0
    percent: float | None = None  # of a ramp
    is_retiring: bool = False  # it takes only what no other build can
    unversioned_percent: float = 0  # of a current version's work, for workers that name none


class Namespace(Record, frozen=True):
    key: str  # its name
    id: str
    retention: Span = 0  # for ever
    description: str = ""
    owner_email: str = ""
    data: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it)
    search_attributes: dict[str, int] = {}  # noqa: RUF012 (name to IndexedValueType)
    limits: dict[str, Limit] = {}  # noqa: RUF012
    builds: dict[str, BuildState] = {}  # noqa: RUF012
    rollouts: int = 0  # rises with each change to `builds`
    is_deprecated: bool = False
    is_deleted: bool = False  # what it held is still being removed

    def is_hot(self) -> bool:
        return True
