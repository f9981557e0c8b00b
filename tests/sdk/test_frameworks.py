"""The FastAPI and Django examples, each under two web processes."""

import asyncio
import os
import threading
from contextlib import suppress

import httpx
import pytest

import perdure
from benchmarks.processes import HOST, free_port
from examples.warehouse import Warehouse
from tests.databases import PostgresSchema
from tests.sdk.support import ONCE, ROOT, eventually
from tests.serving import ServerProcess

ORDERS = range(1, 9)


@pytest.fixture(params=["sqlite", "postgresql", "served"])
def url(request, tmp_path):
    if request.param == "served":
        with ServerProcess(tmp_path / "perdure.db") as server:
            yield f"grpc://{server.address}"
    else:
        yield PostgresSchema().url if request.param == "postgresql" else f"{tmp_path}/perdure.db"


@pytest.fixture
def warehouse():
    with Warehouse(0) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


@pytest.fixture
def start(programs, url, warehouse, tmp_path):
    """Starts a module. At the end each gets SIGTERM, which takes its own processes with it."""
    env = os.environ | {
        "DJANGO_SETTINGS_MODULE": "shop.settings",
        "HOME": str(tmp_path),
        "NO_PROXY": HOST,
        "PERDURE_URL": url,
        "PYTHONPATH": str(ROOT / "examples"),
        "WAREHOUSE_URL": f"http://{HOST}:{warehouse.server_port}",
    }
    started = []

    def start(*words):
        started.append(programs.start("-m", *words, env=env, cwd=tmp_path))
        return started[-1]

    yield start
    for process in started:
        process.terminate()
    assert [process.wait(30) for process in started] == [0] * len(started)


async def place_each_order_twice(port, warehouse):
    one_use = httpx.Limits(max_keepalive_connections=0)  # so that requests reach any process
    options = {"limits": one_use, "trust_env": False, "timeout": 30}
    async with httpx.AsyncClient(base_url=f"http://{HOST}:{port}/orders", **options) as http:

        async def is_up():
            with suppress(httpx.ConnectError):
                return (await http.get("/0")).status_code == 404

        async def place(number):
            assert (await http.put(f"/{number}", json={"item": "kettle"})).status_code == 202

            async def parcel():
                return (await http.get(f"/{number}")).json()["parcel"]

            return await eventually(parcel)

        await eventually(is_up)
        parcels = await asyncio.gather(*map(place, [*ORDERS, *ORDERS]))
    assert parcels[: len(ORDERS)] == parcels[len(ORDERS) :]
    assert set(parcels) == {f"parcel-{number}" for number in ORDERS}
    assert len(warehouse.keys) == len(ORDERS)


async def test_fastapi(start, warehouse):
    port = free_port()
    start("uvicorn", "fastapi_shop:app", "--workers", 2, "--host", HOST, "--port", port)
    await place_each_order_twice(port, warehouse)


async def test_django(start, warehouse):
    assert start("django", "migrate", "--run-syncdb").wait() == 0
    port, site = free_port(), "django.core.wsgi:get_wsgi_application()"
    start("gunicorn", "--workers", 2, "--preload", "--bind", f"{HOST}:{port}", site)
    start("perdure", "worker", "shop.jobs:setup")
    await place_each_order_twice(port, warehouse)


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
async def test_an_activitys_process_sets_django_up(start, url, tmp_path):
    (tmp_path / "reports.py").write_text(
        "import perdure, shop.models\n"
        "@perdure.activity(executor='process')\n"
        "def label() -> str: return shop.models.Order._meta.label\n"
    )
    start("perdure", "worker", "reports")
    async with perdure.connect(url) as client:
        assert await client.run(perdure.remote("label").options(retry=ONCE)) == "shop.Order"


def test_a_threads_broken_django_connection_is_replaced(programs, tmp_path):
    (script := tmp_path / "script.py").write_text(
        f"""
import perdure
from django.conf import settings
from django.db import connection
from perdure.testing import Environment

database = {{"ENGINE": "django.db.backends.sqlite3", "NAME": {str(tmp_path / "site.db")!r}}}

@perdure.activity(retry=perdure.Retry(max_attempts=1))
def query() -> int:
    if not settings.configured:
        settings.configure(DATABASES={{"default": database}})
    [one] = connection.cursor().execute("SELECT 1").fetchone()
    connection.connection.close()
    return one

with Environment() as env, env.worker([query], concurrency=1):
    print([env.sync_client.run(query) for _ in range(3)])
"""
    )
    assert programs.run("-Wignore::RuntimeWarning", script) == (0, "[1, 1, 1]\n")
