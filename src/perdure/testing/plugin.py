"""The pytest plugin. It imports nothing else of Perdure until a test asks for the fixture."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from perdure.testing.environment import Environment


@pytest.fixture
def perdure_env() -> Iterator["Environment"]:
    """A new Perdure engine in memory, whose clock skips idle time."""
    from perdure.testing.environment import Environment

    with Environment() as environment:
        yield environment
