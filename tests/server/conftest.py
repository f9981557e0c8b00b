import httpx
import pytest

from perdure.runtime import Embedded
from perdure.server import Server


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "perdure.db")


@pytest.fixture
async def server(db):
    async with Server(Embedded(db), port=0, http_port=0) as running:
        yield running


@pytest.fixture
async def http(server):
    async with httpx.AsyncClient(
        base_url=server.http_url, timeout=60, trust_env=False, verify=False
    ) as client:
        yield client
