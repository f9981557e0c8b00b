"""The format version, and the scripts that lead to it."""

from collections.abc import Callable, Mapping
from contextlib import closing
from importlib import resources
from string import Template
from typing import Literal, TypeAlias

import apsw

from perdure.core.errors import BadDatabase, EngineStopped
from perdure.store import format_3

# When opening a database of an earlier format migrates it.
Migrates: TypeAlias = Literal["never", "if unused", "always"]


def _script(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


# The script at index n takes a database from format version n to n + 1.
_TEMPLATES = [
    _script("schema.sql"),
    "",  # it changed only what rows may hold
    _script("format_3.sql"),
]
FORMAT_VERSION = len(_TEMPLATES)


def scripts(words: Mapping[str, str]) -> list[str]:
    """In a dialect's own words for the kinds of column, and for a narrow table."""
    return [Template(script).substitute(words) for script in _TEMPLATES]


MIGRATIONS = scripts(
    {
        "text": "TEXT",
        "json": "TEXT",
        "integer": "INTEGER",
        "bytes": "BLOB",
        "narrow": "WITHOUT ROWID",
    }
)  # SQLite's


def rewrite_rows(query: format_3.Query, start: int, end: int) -> None:
    """What SQL cannot do of a migration. It follows the scripts."""
    if 0 < start < 3 <= end:
        format_3.rewrite_histories(query)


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


class Outdated(BadDatabase):
    """The database has an earlier format, and was not migrated."""


def check_may_migrate(
    version: int, migrates: Migrates, is_in_use: Callable[[], bool], where: str
) -> None:
    if not 0 < version < FORMAT_VERSION or migrates == "always":
        return
    text = f"{where} has format version {version}, and this release needs {FORMAT_VERSION}"
    if migrates == "never":
        raise Outdated(f"{text}. Stop what uses it, and run `perdure migrate`.")
    if is_in_use():
        raise Outdated(
            f"{text}. An older process is using it, and could not read the new format. Stop that "
            "process, and then try again or run `perdure migrate`."
        )


def check_unchanged(version: int, where: str) -> None:
    if version != FORMAT_VERSION:
        raise EngineStopped(
            f"{where} has been migrated to format version {version}, and this release reads "
            f"{FORMAT_VERSION}. Upgrade Perdure."
        )
