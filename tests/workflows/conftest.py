"""Workflow tests share the SDK's clients. A test that takes `cache` runs with and without one."""

import pytest

from tests.sdk.conftest import (  # noqa: F401
    client,
    clock,
    embedded,
    embedded_place,
    place,
    postgresql_place,
    programs,
    served,
    served_place,
    shared_server,
)


@pytest.fixture(params=[1000, 0], ids=["cached", "replayed"])
def cache(request):
    return request.param
