from collections.abc import Iterator

import pytest

from benchmarks.temporal_server import temporal_server
from interop.temporal_cli import Cli
from tests.serving import ServerProcess


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--control",
        action="store_true",
        help="put a Temporal server in Perdure's place, to check the tests themselves",
    )


@pytest.fixture(scope="session")
def perdure(pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    if pytestconfig.getoption("control"):
        with temporal_server() as address:
            yield address
        return
    with ServerProcess(tmp_path_factory.mktemp("interop") / "perdure.db") as server:
        yield server.address


@pytest.fixture(scope="session")
def reference() -> Iterator[str]:
    with temporal_server() as address:
        yield address


@pytest.fixture
def cli(perdure: str) -> Cli:
    return Cli(perdure)
