"""`perdure key`."""

import asyncio
import json
import os
import secrets
import sys
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from perdure import runtime
from perdure.cli import session
from perdure.cli.commands.common import Common
from perdure.core import api_key, limits
from perdure.core.errors import InvalidArgument
from perdure.core.time import Instant, timestamp
from perdure.protocol import keys
from perdure.protocol.link import Link


def create(url: str, name: str, namespace: str | None, read_only: bool) -> None:
    """With no namespace, the key is for all of them."""
    # An empty one, as from an unset variable, must not give the key to all.
    scope = "" if namespace is None else limits.check_name("namespace", namespace)
    secret = api_key.secret_from(secrets.token_bytes(api_key.NOISE_BYTES))
    id = api_key.id_of(secret) or ""
    _call(url, keys.CreateKey(id, api_key.digest_of(secret), name, scope, read_only))
    print(secret)
    print(
        f"Key {id} has {'read-only' if read_only else 'full'} access to "
        f"{f'the namespace {scope!r}' if scope else 'all namespaces'}. It is not shown again. "
        "Clients read it from PERDURE_API_KEY.",
        file=sys.stderr,
    )


def revoke(url: str, id: str) -> None:
    key = _call(_existing(url), keys.RevokeKey(api_key.id_of(id) or id))
    print(f"Key {key.id} ({key.name!r}) is revoked.", file=sys.stderr)


def show(url: str, as_json: bool) -> None:
    with session.connect(Common(db=_existing(url)), "read") as client:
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
