from tests.databases import database  # noqa: F401
