"""A test that takes `cache` runs with and without one."""

import pytest


@pytest.fixture(params=[1000, 0], ids=["cached", "replayed"])
def cache(request):
    return request.param
