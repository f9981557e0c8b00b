"""The table that applications insert starts into, within their own transactions."""

from typing import Any, NamedTuple

from perdure.core.time import Instant
from perdure.store.database import Database, Query
from perdure.store.filters import binder


class Letter(NamedTuple):
    request_id: str
    namespace: str
    method: str
    request: bytes


def waiting(database: Database, most: int, most_bytes: int) -> list[Letter]:
    """In the order of their request ids, and at least one if there is any."""
    chosen = []
    for request_id, size in database.query(
        "SELECT request_id, length(request) FROM inbox WHERE reason IS NULL"
        " ORDER BY request_id LIMIT ?1",
        (most,),
    ):
        chosen.append(request_id)
        if (most_bytes := most_bytes - size) <= 0:
            break
    sql = "SELECT request_id, namespace, method, request FROM inbox"
    return sorted(map(Letter._make, _on_each(database, database.query, sql, chosen)))


def remove(database: Database, request_ids: list[str]) -> None:
    _on_each(database, database.change, "DELETE FROM inbox", request_ids)


def _on_each(database: Database, run: Query, sql: str, request_ids: list[str]) -> list[Any]:
    values: list[Any] = []
    among = database.dialect.is_any_of(binder(values), "request_id", request_ids)
    return run(f"{sql} WHERE {among}", values) if request_ids else []


def refuse(database: Database, request_id: str, reason: str, now: Instant) -> None:
    database.change(
        "UPDATE inbox SET reason = ?2, refused_at = ?3 WHERE request_id = ?1",
        (request_id, reason, now),
    )


def entries(database: Database, namespace: str, request_id: str, most: int) -> list[Any]:
    """With no request id, those that were refused, latest first."""
    which = "request_id = ?3" if request_id else "reason IS NOT NULL"
    return database.query(
        "SELECT request_id, id, type, reason, refused_at FROM inbox"
        f" WHERE namespace = ?1 AND {which} ORDER BY request_id DESC LIMIT ?2",
        (namespace, most, request_id) if request_id else (namespace, most),
    )


def resolve(database: Database, namespace: str, request_id: str, retry: bool) -> bool:
    """Puts a refused row back in line, or deletes it. False if there is no such row."""
    action = "UPDATE inbox SET reason = NULL, refused_at = 0" if retry else "DELETE FROM inbox"
    database.has_mail = True
    return bool(
        database.change(
            f"{action} WHERE namespace = ?1 AND request_id = ?2 AND reason IS NOT NULL RETURNING 1",
            (namespace, request_id),
        )
    )
