"""`perdure worker --reload`: the worker runs as a child, and starts again when code changes."""

import importlib.util
import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterable
from pathlib import Path

from watchfiles import PythonFilter, watch

log = logging.getLogger("perdure.worker")

_IN_CHILD = "PERDURE_RELOADED_WORKER"
_LOOK_MILLISECONDS = 200


def is_child() -> bool:
    return os.environ.pop(_IN_CHILD, None) is not None


def supervise(modules: Iterable[str]) -> None:
    logging.getLogger("watchfiles").setLevel(logging.WARNING)
    stop = threading.Event()
    child: subprocess.Popen[bytes] | None = None

    def on_signal(number: int, _: object) -> None:
        stop.set()
        # A terminal sends Ctrl-C to the child too, and a second signal would end it at once.
        if child is not None and not (number == signal.SIGINT and os.isatty(0)):
            child.terminate()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, on_signal)
    has_told = False
    # The first yield comes once the folders are watched, so that no edit is missed.
    for changes in watch(
        *_folders(modules),
        watch_filter=PythonFilter(),
        stop_event=stop,
        rust_timeout=_LOOK_MILLISECONDS,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    ):
        if changes and child is not None:
            log.info("%s has changed; restarting", min(path for _, path in changes))
            child.terminate()
            child.wait()
        if (changes or child is None) and not stop.is_set():
            command = [sys.executable, *sys.orig_argv[1:]]
            child, has_told = subprocess.Popen(command, env=os.environ | {_IN_CHILD: "1"}), False
        elif child is not None and child.poll() is not None and not has_told:
            log.warning("the worker has stopped; it starts again when a file changes")
            has_told = True
    if child is not None:
        child.wait()


def _folders(modules: Iterable[str]) -> set[Path]:
    """The current one, and those of modules that live elsewhere. None of them is imported."""
    here = Path.cwd()
    folders = {here}
    for name in (module.partition(":")[0] for module in modules):
        top = name.partition(".")[0]
        spec = importlib.util.find_spec(top) if top.isidentifier() else None
        file = name if Path(name).is_file() else spec and spec.has_location and spec.origin
        if file and not (folder := Path(file).resolve().parent).is_relative_to(here):
            folders.add(folder)
    return folders
