"""`perdure key`."""

import asyncio
import json
import os
import secrets
import sys
from typing import Annotated, Any

from cyclopts import App, Parameter
from rich.console import Console
from rich.table import Table
from rich.text import Text

from perdure import runtime
from perdure.cli.support import session
from perdure.cli.support.options import Common, Database, Namespace
from perdure.core import api_key, limits
from perdure.core.errors import InvalidArgument
from perdure.core.time import Instant, timestamp
from perdure.protocol import keys
from perdure.protocol.link import Link

app = App(name="key", help="Create, list and revoke the API keys that a server asks for.")


@app.command
def create(
    name: str,
    /,
    *,
    namespace: Namespace = "default",
    all_namespaces: bool = False,
    read_only: bool = False,
    db: Database = "perdure.db",
) -> None:
    """Make a key and print it, once. From its first key on, a database's servers require one.

    Parameters
    ----------
    name
        Who or what the key is for.
    namespace
        The one namespace that the key works in.
    all_namespaces
        Work in every namespace. Unless read-only, such a key also manages namespaces and keys.
    read_only
        List, describe, query and wait for results, and nothing else.
    db
        The database, or a server.
    """
    # An empty one, as from an unset variable, must not give the key to all.
    scope = "" if all_namespaces else limits.check_name("namespace", namespace)
    secret = api_key.secret_from(secrets.token_bytes(api_key.NOISE_BYTES))
    id = api_key.id_of(secret) or ""
    _call(db, keys.CreateKey(id, api_key.digest_of(secret), name, scope, read_only))
    print(secret)
    print(
        f"Key {id} has {'read-only' if read_only else 'full'} access to "
        f"{f'the namespace {scope!r}' if scope else 'all namespaces'}. It is not shown again. "
        "Clients read it from PERDURE_API_KEY.",
        file=sys.stderr,
    )


@app.command(name="list")
def list_(
    *,
    db: Database = "perdure.db",
    as_json: Annotated[bool, Parameter(name="--json", env_var="PERDURE_JSON")] = False,
) -> None:
    """Show each key, without its secret.

    Parameters
    ----------
    db
        The database, or a server.
    as_json
        Print JSON, for scripts.
    """
    with session.connect(Common(db=_existing(db)), "read") as client:
        rows = [_row(key) for key in session.call(client, keys.ListKeys()).entries]
    if as_json:
        print(json.dumps(rows, indent=2))
    elif not rows:
        print("There are no keys, so servers ask for none. Make one: perdure key create NAME")
    else:
        table = Table(box=None, pad_edge=False)
        for column in rows[0]:
            table.add_column(column.title(), overflow="fold", no_wrap=column == "id")
        for row in rows:
            cells = row | {"namespace": row["namespace"] or "(all)"}
            table.add_row(*(Text(repr(cell or "")[1:-1]) for cell in cells.values()))
        Console().print(table)


@app.command
def revoke(id: str, /, *, db: Database = "perdure.db") -> None:
    """Stop a key from working, on running servers and open connections too.

    Parameters
    ----------
    id
        The key's id, as `perdure key list` shows it, or the key itself.
    db
        The database, or a server.
    """
    key = _call(_existing(db), keys.RevokeKey(api_key.id_of(id) or id))
    print(f"Key {key.id} ({key.name!r}) is revoked.", file=sys.stderr)


def _row(key: keys.Key) -> dict[str, str | None]:
    return {
        "id": key.id,
        "name": key.name,
        "namespace": key.scope or None,
        "access": "read-only" if key.read_only else "full",
        "created": _time(key.created_at),
        "revoked": _time(key.revoked_at),
    }


def _time(instant: Instant) -> str | None:
    time = timestamp(instant)
    return None if time is None else f"{time.ToDatetime():%Y-%m-%dT%H:%M:%SZ}"


def _existing(url: str) -> str:
    """A mistyped path would otherwise become a new database, with no keys to show."""
    if "://" not in url and not os.path.exists(os.path.expanduser(url)):
        raise InvalidArgument(f"there is no database at {url}; pass --db, or set PERDURE_URL")
    return url


def _call(url: str, request: Any) -> Any:
    async def call() -> Any:
        return await Link(transport).call(request)

    transport = runtime.transport_for(url)
    transport.open()
    try:
        return asyncio.run(call())
    finally:
        transport.close()
