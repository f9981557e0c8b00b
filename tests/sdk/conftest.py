"""Clients for the SDK's tests.

A test that takes `client` or `place` runs on a file of its own, in a namespace of its own on a
shared server, and in a PostgreSQL schema of its own. `embedded` and `served` give one of these.
`embedded` follows `clock`.
"""

import pytest

import perdure
from perdure import runtime
from tests.databases import PostgresSchema
from tests.sdk.support import Clock, Place, Programs
from tests.serving import ServerProcess


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    with ServerProcess(tmp_path_factory.mktemp("sdk") / "perdure.db") as server:
        yield server


@pytest.fixture
def served_place(shared_server):
    return Place.new_namespace_on(shared_server)


@pytest.fixture
def embedded_place(tmp_path):
    return Place(str(tmp_path / "perdure.db"))


@pytest.fixture
def postgresql_place():
    return Place(PostgresSchema().url)


@pytest.fixture(params=["embedded", "served", "postgresql"])
def place(request):
    return request.getfixturevalue(f"{request.param}_place")


@pytest.fixture
async def client(place):
    async with place.connect() as client:
        yield client


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def embedded(embedded_place, clock):
    async with perdure.Client(runtime.Embedded(embedded_place.url, clock)) as client:
        yield client


@pytest.fixture
async def served(served_place):
    async with served_place.connect() as client:
        yield client


@pytest.fixture
def programs():
    with Programs() as programs:
        yield programs
