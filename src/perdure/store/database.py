"""What the store needs of a database. The SQL that both kinds accept is written once, elsewhere."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeAlias

from perdure.core.record import QueueKey, Record
from perdure.core.time import NEVER, Instant
from perdure.store.news import News
from perdure.store.tables import TIMERS, Row, Table

# Parameters are ?1, ?2 and so on.
Query: TypeAlias = Callable[[str, Sequence[Any]], list[Row]]
Bind: TypeAlias = Callable[[object], str]

KEYS_PER_BLOCK = 4096


class Writes:
    """Each row to update or delete comes with the record as it was read, if it holds one."""

    def __init__(self) -> None:
        self.deletes: dict[Table, list[tuple[Row, Record | None]]] = defaultdict(list)
        self.updates: dict[tuple[Table, tuple[str, ...]], list[tuple[Row, Record]]] = defaultdict(
            list
        )
        self.inserts: dict[Table, list[Row]] = defaultdict(list)
        self.keys: set[Any] = set()  # of the records

    def next_timer(self) -> Instant:
        return int(min(self.inserts.get(TIMERS, ()), default=(NEVER,))[0])


class Dialect(Protocol):
    """The few expressions that differ."""

    size: str  # a query for the database's bytes
    table_sizes: str  # and for each table's

    def each(self, bind: Bind, texts: Sequence[str]) -> str:
        """A table of the texts, whose column is `value`."""

    def is_any_of(self, bind: Bind, column: str, values: Sequence[Any]) -> str: ...

    def attribute(self, bind: Bind, name: str, type: str) -> str:
        """A custom search attribute, or NULL."""

    def attribute_has_any(self, bind: Bind, name: str, texts: Sequence[Any]) -> str: ...


class Database(Protocol):
    name: str
    dialect: Dialect
    # Batches run side by side, and one fails with a Conflict if its records have changed since
    # it read them. Otherwise they take turns.
    is_optimistic: bool
    schema: str | None  # on PostgreSQL
    has_mail: bool  # a hint that rows wait in the inbox

    def now(self) -> Instant: ...

    def is_shared(self) -> bool:
        """Whether other processes' batches have lately run beside this one's."""

    def news(self) -> News | None:
        """What others have done, each thing once. Cheap enough to ask many times a second."""

    def begin(self, exclusive: bool) -> News | None: ...

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Row]: ...

    def change(self, sql: str, values: Sequence[Any]) -> list[Row]:
        """A statement on rows that are not records. It takes effect with the batch."""

    def claim(self, sql: str, values: Sequence[Any]) -> list[Row]:
        """A query that passes over rows that another batch is claiming."""

    def leave_tasks(self, queues: set[QueueKey], /) -> None:
        """Others may have passed over tasks of these, which this batch claimed and did not take."""

    def try_turns(self, turns: list[int], most: int) -> set[int]:
        """Takes the first of them that no other batch has, until this one ends."""

    def await_turns(self, keys: Collection[Any], /) -> None:
        """Waits a little for other batches that have said that they change these records."""

    def select(self, table: Table, columns: str, keys: list[Row]) -> list[Row]: ...

    def decode(self, table: Any, state: bytes) -> Any:
        """A record that this batch may go on to change."""

    def reserve_keys(self) -> int:
        """The first of a block of keys that nobody else has."""

    def write(self, writes: Writes) -> None: ...

    def expect(self, records: list[Record], /) -> None:
        """The commit must fail unless these are still as they are here."""

    def commit(self) -> None:
        """Returns once the batch is on disk."""

    def rollback(self) -> None: ...

    def shrink(self) -> bool:
        """Give some free space back, with this batch. Says whether there is more to give."""

    def tidy(self) -> None:
        """Work that need not hold up a batch's replies."""

    def reading(self, check: Callable[[], None]) -> AbstractContextManager[Query]:
        """For long reads, from other threads. They hold no lock that writers need.

        `check` is called while a statement runs, and stops it by raising.
        """

    def close(self) -> None: ...
