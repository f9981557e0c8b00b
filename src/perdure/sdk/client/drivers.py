"""One statement on an application's own connection. None of these libraries is a dependency."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

from perdure.core.errors import InvalidArgument


class Driver(NamedTuple):
    is_async: bool
    # Takes SQL with {} for each value. Gives the number of rows or, if async, an awaitable of it.
    execute: Callable[[str, Sequence[Any]], Any]


def driver_for(connection: Any) -> Driver:
    kinds = {
        (kind.__module__.partition(".")[0], kind.__name__) for kind in type(connection).__mro__
    }
    for library, names, adapt in _ADAPTERS:
        if any((library, name) in kinds for name in names):
            return adapt(connection)
    kind = type(connection)
    raise TypeError(
        "within() takes the PostgreSQL connection that holds your transaction: a connection of "
        "psycopg or asyncpg, a Session or Connection of SQLAlchemy, or django.db.connection; "
        f"not a {kind.__module__}.{kind.__qualname__}"
    )


def _asyncpg(connection: Any) -> Driver:
    async def execute(sql: str, values: Sequence[Any]) -> int:
        marks = (f"${number + 1}" for number in range(len(values)))
        return int((await connection.execute(sql.format(*marks), *values)).split()[-1])

    return Driver(True, execute)


def _psycopg(connection: Any) -> Driver:
    def execute(sql: str, values: Sequence[Any]) -> int:
        with connection.cursor() as cursor:
            cursor.execute(sql.replace("{}", "%s"), values)
            return int(cursor.rowcount)

    return Driver(False, execute)


def _async_psycopg(connection: Any) -> Driver:
    return Driver(
        True, lambda sql, values: _rows(connection.execute(sql.replace("{}", "%s"), values))
    )


def _django(connection: Any) -> Driver:
    _check_is_postgres(connection.vendor)
    return _psycopg(connection)


def _sqlalchemy(connection: Any) -> Driver:
    from sqlalchemy import text

    bind = connection if hasattr(connection, "dialect") else connection.get_bind()
    _check_is_postgres(bind.dialect.name)

    def execute(sql: str, values: Sequence[Any]) -> Any:
        named = {f"v{number}": value for number, value in enumerate(values)}
        result = connection.execute(text(sql.format(*(f":{name}" for name in named))), named)
        return _rows(result) if inspect.isawaitable(result) else result.rowcount

    return Driver(inspect.iscoroutinefunction(connection.execute), execute)


async def _rows(result: Awaitable[Any]) -> int:
    return int((await result).rowcount)


def _check_is_postgres(name: str) -> None:
    if name != "postgresql":
        raise InvalidArgument(
            f"this connection is to {name}; within() needs one to Perdure's PostgreSQL database"
        )


def sql_state(error: BaseException | None) -> str | None:
    """Django and SQLAlchemy wrap their driver's errors."""
    while error is not None:
        if state := getattr(error, "sqlstate", None) or getattr(error, "pgcode", None):
            return str(state)
        error = error.__cause__
    return None


# Pools and engines are left out: a statement on one is in nobody's transaction.
_SESSIONS = ("Session", "scoped_session", "AsyncSession", "async_scoped_session")
_ADAPTERS: list[tuple[str, tuple[str, ...], Callable[[Any], Driver]]] = [
    ("asyncpg", ("Connection", "PoolConnectionProxy"), _asyncpg),
    ("psycopg", ("Connection",), _psycopg),
    ("psycopg", ("AsyncConnection",), _async_psycopg),
    ("psycopg2", ("connection",), _psycopg),
    ("sqlalchemy", ("Connection", "AsyncConnection", *_SESSIONS), _sqlalchemy),
    ("django", ("ConnectionProxy", "BaseDatabaseWrapper"), _django),
]
