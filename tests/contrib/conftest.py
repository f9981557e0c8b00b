import pytest

from tests.contrib.provider import Provider


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider
