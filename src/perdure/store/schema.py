"""The format version, and the scripts that lead to it. They are written in SQLite's SQL."""

from contextlib import closing
from importlib import resources

import apsw

from perdure.core.errors import BadDatabase


def _script(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


# The script at index n takes a database from format version n to n + 1.
MIGRATIONS = [
    _script("schema.sql"),
    "",  # histories may hold strides, which version 1 cannot read
    _script("format_3.sql"),
]
FORMAT_VERSION = len(MIGRATIONS)


def table_names(version: int) -> list[str]:
    """The scripts are run to find out, since they may drop and rename tables."""
    with closing(apsw.Connection(":memory:")) as scratch:
        scratch.execute("".join(MIGRATIONS[:version])).fetchall()
        tables = scratch.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")
        return [name for (name,) in tables]


TABLE_NAMES = table_names(FORMAT_VERSION)


def check_version(version: int, where: str) -> int:
    if version > FORMAT_VERSION:
        raise BadDatabase(
            f"{where} is from a newer Perdure: it has format version {version}, and this release "
            f"reads up to {FORMAT_VERSION}. Upgrade Perdure."
        )
    return version
