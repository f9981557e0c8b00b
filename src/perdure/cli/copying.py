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

from perdure.runtime import transfer

_SECONDS_BETWEEN_LINES = 5


def back_up(url: str, file: str, force: bool) -> None:
    with _progress("Backing up") as progress:
        transfer.back_up(url, file, replace=force, progress=progress)
    size = decimal(os.path.getsize(os.path.expanduser(file)))
    print(f"Saved {size} to {file}.", file=sys.stderr)


def copy(source: str, target: str) -> None:
    with _progress("Copying") as progress:
        counts = transfer.copy(source, target, progress)
    print(
        f"Copied {sum(counts.values()):,} rows, with {counts['activities']:,} activities and "
        f"{counts['workflows']:,} workflow runs. Run workers on only one of the two databases, "
        "or open work will be done twice.",
        file=sys.stderr,
    )


def migrate(url: str, only_check: bool, force: bool) -> None:
    found, wanted = transfer.format_version(url), transfer.FORMAT_VERSION
    if found == wanted:
        print(f"It has format version {found}, which is this release's.", file=sys.stderr)
    elif only_check:
        sys.exit(f"It has format version {found}; `perdure migrate` moves it to {wanted}.")
    else:
        transfer.migrate(url, force=force)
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
