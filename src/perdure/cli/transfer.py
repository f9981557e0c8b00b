"""`perdure backup`, `copy` and `migrate`."""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.filesize import decimal
from rich.progress import MofNCompleteColumn, Progress

from perdure.cli.support.options import Database
from perdure.runtime import transfer

_SECONDS_BETWEEN_LINES = 5


def backup(file: str, /, *, db: Database = "perdure.db", force: bool = False) -> None:
    """Save the database, as it is at one moment, to a new SQLite file. Work goes on meanwhile.

    Parameters
    ----------
    file
        The backup. It is a Perdure database, which only its owner can read.
    db
        A SQLite file or a postgresql:// URL.
    force
        Replace the file if it exists.
    """
    with _progress("Backing up") as progress:
        transfer.back_up(db, file, replace=force, progress=progress)
    size = decimal(os.path.getsize(os.path.expanduser(file)))
    print(f"Saved {size} to {file}.", file=sys.stderr)


def copy(source: str, target: str, /) -> None:
    """Copy a whole database, open work included, to a new one. Each is a file or PostgreSQL.

    To move, first stop all that uses the source: what it does after the copy begins is left behind.

    Parameters
    ----------
    source
        A SQLite file or a postgresql:// URL. It is only read.
    target
        A file or schema that does not exist yet, or has never been used.
    """
    with _progress("Copying") as progress:
        counts = transfer.copy(source, target, progress)
    print(
        f"Copied {sum(counts.values()):,} rows, with {counts['activities']:,} activities and "
        f"{counts['workflows']:,} workflow runs. Run workers on only one of the two databases, "
        "or open work will be done twice.",
        file=sys.stderr,
    )


def migrate(*, db: Database = "perdure.db", check: bool = False, force: bool = False) -> None:
    """Move a database to this release's format. Earlier releases cannot open it afterwards.

    Parameters
    ----------
    db
        A SQLite file or a postgresql:// URL.
    check
        Change nothing, and exit with status 1 if it needs migrating.
    force
        Migrate even though another process has it open.
    """
    found, wanted = transfer.format_version(db), transfer.FORMAT_VERSION
    if found == wanted:
        print(f"It has format version {found}, which is this release's.", file=sys.stderr)
    elif check:
        sys.exit(f"It has format version {found}; `perdure migrate` moves it to {wanted}.")
    else:
        transfer.migrate(db, force=force)
        print(f"Migrated it from format version {found} to {wanted}.", file=sys.stderr)


@contextmanager
def _progress(doing: str) -> Iterator[transfer.Progress]:
    """A bar on a terminal, and otherwise a line now and then."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the draft is removed
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    said_at = time.monotonic()

    def advance(done: int, total: int) -> None:
        nonlocal said_at
        bar.update(task, completed=done, total=total)
        if not console.is_terminal and time.monotonic() - said_at > _SECONDS_BETWEEN_LINES:
            said_at = time.monotonic()
            print(f"{doing}: {done:,} of {total:,} rows", file=sys.stderr)

    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(doing, total=None)
        yield advance
