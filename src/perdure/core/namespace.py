"""A namespace: its own ids, queues and search attributes."""

from perdure.core.limit_counters import Limit
from perdure.core.record import Record
from perdure.core.time import Span

DEFAULT_NAMESPACE = "default"


class Namespace(Record, frozen=True):
    key: str  # its name
    id: str
    retention: Span = 0  # for ever
    description: str = ""
    owner_email: str = ""
    data: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it)
    search_attributes: dict[str, int] = {}  # noqa: RUF012 (name to IndexedValueType)
    limits: dict[str, Limit] = {}  # noqa: RUF012

    def is_hot(self) -> bool:
        return True
