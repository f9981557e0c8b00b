"""The format version, and the scripts that lead to it. They are written in SQLite's SQL."""

import re
from importlib import resources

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
TABLE_NAMES: list[str] = re.findall(r"CREATE TABLE (\w+)", "".join(MIGRATIONS))


def check_version(version: int, where: str) -> int:
    if version > FORMAT_VERSION:
        raise BadDatabase(
            f"{where} is from a newer Perdure: it has format version {version}, and this release "
            f"reads up to {FORMAT_VERSION}. Upgrade Perdure."
        )
    return version
