"""Temporal's own Python SDK, unchanged, against one Perdure server per test process."""

import pytest
from temporalio.client import Client

from tests.official.support import Queue
from tests.serving import ServerProcess


@pytest.fixture(scope="session")
def address(tmp_path_factory):
    with ServerProcess(tmp_path_factory.mktemp("official") / "perdure.db") as server:
        yield server.address


@pytest.fixture
async def client(address):
    return await Client.connect(address)


@pytest.fixture
def queue(client):
    return Queue(client)
