"""The two ends of a copy. Each is one transaction."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

from perdure.core.errors import BadDatabase
from perdure.store.tables import Row

T = TypeVar("T")

PAGE_ROWS = 2000
_PAGE_BYTES = 4 * 1024 * 1024


class Source(Protocol):
    def version(self) -> int: ...
    def count(self, table: str) -> int: ...
    def columns(self, table: str) -> list[str]: ...
    def pages(self, table: str) -> Iterator[list[Row]]: ...
    def next_key(self) -> int: ...


class Target(Protocol):
    def version(self) -> int: ...
    def run_migrations(self, start: int, end: int) -> None: ...
    def execute(self, sql: str) -> list[Row]: ...
    def insert(self, table: str, columns: Sequence[str], rows: list[Row]) -> None: ...
    def next_key(self) -> int: ...
    def set_next_key(self, key: int) -> None: ...


def paged(items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    page: list[T] = []
    size = 0
    for item in items:
        page.append(item)
        size += size_of(item)
        if len(page) == PAGE_ROWS or size >= _PAGE_BYTES:
            yield page
            page, size = [], 0
    if page:
        yield page


def check_source(version: int, where: str) -> None:
    """A source is only read, so it is neither created nor upgraded."""
    if not version:
        raise BadDatabase(f"there is no Perdure database at {where}")
