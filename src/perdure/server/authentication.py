"""Who is calling: the database's API keys, kept current in memory."""

import asyncio
import hmac
import time

from perdure.core import api_key
from perdure.core.errors import Error, Unauthenticated
from perdure.protocol.calls import Transport
from perdure.protocol.keys import Key, Keys, ListKeys
from perdure.protocol.link import Link
from perdure.server.access import EVERYTHING, Grant

_WATCH_SECONDS = 5
_TRUSTED_SECONDS = 10  # after that long without word from the database, ask before letting in
_READ_INTERVAL_SECONDS = 0.05  # so that wrong keys cannot keep the engine busy
_RETRY_SECONDS = 0.5


class Authenticator:
    """Keys are enforced from the moment that the database has its first."""

    def __init__(self, transport: Transport, ignores_keys: bool) -> None:
        self.is_enforced = False
        self.changed = asyncio.Event()  # set, and replaced, at each change
        self._link = Link(transport)
        self._ignores_keys = ignores_keys
        self._keys: dict[str, Key] = {}
        self._version = -1
        self._heard_at = 0.0
        self._next_read: asyncio.Task[None] | None = None
        self._watching: asyncio.Task[None] | None = None

    async def open(self) -> None:
        if not self._ignores_keys:
            await self._ask(patience=0)
            self._watching = asyncio.create_task(self._watch())

    def close(self) -> None:
        if self._watching is not None:
            self._watching.cancel()

    async def admit(self, authorization: str | None) -> Grant:
        if not self.is_enforced:
            return EVERYTHING
        if not authorization:
            raise Unauthenticated(
                "this server needs an API key: set PERDURE_API_KEY, pass api_key=, or send "
                "`Authorization: Bearer KEY`. `perdure key create` makes one."
            )
        scheme, _, secret = authorization.strip().partition(" ")
        secret = secret.strip()
        id = api_key.id_of(secret)
        if scheme.lower() != "bearer" or id is None:
            raise Unauthenticated("the API key is malformed; the header is `Bearer pdk_...`")
        if id not in self._keys or time.monotonic() - self._heard_at > _TRUSTED_SECONDS:
            # A key works as soon as it is made, on every server.
            self._next_read = self._next_read or asyncio.create_task(self._read_soon())
            await asyncio.shield(self._next_read)
        key = self._keys.get(id)
        if key is None or not hmac.compare_digest(key.digest, api_key.digest_of(secret)):
            raise Unauthenticated("this server does not know the API key")
        if key.revoked_at:
            raise Unauthenticated(f"the API key {id} has been revoked")
        return Grant(key.scope, key.read_only)

    async def _read_soon(self) -> None:
        await asyncio.sleep(_READ_INTERVAL_SECONDS)
        self._next_read = None  # later callers need a read that begins after they came
        await self._ask(patience=0)

    async def _watch(self) -> None:
        while True:
            try:
                await self._ask(_WATCH_SECONDS)
            except Error:  # the engine logs its own trouble
                await asyncio.sleep(_RETRY_SECONDS)

    async def _ask(self, patience: float) -> None:
        request = ListKeys(self._version if patience else None)
        reply: Keys = await self._link.call(request, patience)
        self._heard_at = time.monotonic()
        if reply.entries is not None and reply.version != self._version:
            self._version = reply.version
            self._keys = {key.id: key for key in reply.entries}
            self.is_enforced |= reply.version > 0
            changed, self.changed = self.changed, asyncio.Event()
            changed.set()
