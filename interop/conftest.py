from collections.abc import Iterator

import pytest

from benchmarks.temporal_server import temporal_server
from tests.serving import ServerProcess


@pytest.fixture(scope="session")
def perdure(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    with ServerProcess(tmp_path_factory.mktemp("interop") / "perdure.db") as server:
        yield server.address


@pytest.fixture(scope="session")
def reference() -> Iterator[str]:
    with temporal_server() as address:
        yield address
