"""Several servers on one database, of each kind."""

import httpx

from perdure.runtime import Embedded
from perdure.server import Server
from tests.server.support import DEFAULT, bearer, new_key, ok, revoke, start, until


async def test_keys_and_backlog_are_the_same_on_every_server(database):
    first, second = (Server(Embedded(database.url), port=0, http_port=0) for _ in range(2))
    async with first, second, httpx.AsyncClient(base_url=first.http_url, trust_env=False) as http:

        async def all_refuse():
            replies = [await http.get(server.http_url + DEFAULT) for server in (first, second)]
            return all(reply.status_code == 401 for reply in replies)

        secret = await new_key(database.url, namespace="")
        await until(all_refuse)
        http.headers.update(bearer(secret))
        await start(http)
        await ok(http.get(second.http_url + DEFAULT))
        scraped = (await http.get(f"{second.http_url}/metrics")).text

        await revoke(database.url, secret)

        await until(all_refuse)
    assert 'perdure_backlog_tasks{kind="activity",namespace="default",queue="q"} 1.0' in scraped
