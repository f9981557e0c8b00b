"""Temporal's own server, tuned so that a comparison with it is fair. Standard library only."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.processes import HOST, free_port, serving, until_succeeds

SETTINGS = {
    # Standalone activities, and what operates on them.
    "activity.enableStandalone": "true",
    "activity.startDelayEnabled": "true",
    "frontend.activityAPIsEnabled": "true",
    "history.enableChasm": "true",
    "history.enableTransitionHistory": "true",
    # Shortcuts that save a round trip or a wait.
    "system.enableEagerWorkflowStart": "true",
    "system.enableActivityEagerExecution": "true",
    "frontend.enableExecuteMultiOperation": "true",
    "frontend.enableCancelWorkerPollsOnShutdown": "true",
    "system.forceSearchAttributesCacheRefreshOnRead": "true",
    # At their defaults, these limits would be measured in place of the server.
    "frontend.rps": "100000",
    "frontend.namespaceRPS": "100000",
    "history.rps": "100000",
    "matching.rps": "100000",
    "history.persistenceMaxQPS": "0",
    "history.transferProcessorMaxPollRPS": "10000",
    "history.timerProcessorMaxPollRPS": "10000",
    # With one worker, more partitions only part tasks from pollers.
    "matching.numTaskqueueReadPartitions": "1",
    "matching.numTaskqueueWritePartitions": "1",
    # No calls home.
    "frontend.enableServerVersionCheck": "false",
}
ENVIRONMENT = {
    "TEMPORAL_VERSION_CHECK_DISABLED": "1",
    # Collecting garbage less often trades memory for about a tenth of the server's CPU.
    "GOGC": os.environ.get("GOGC", "400"),
}


@contextmanager
def temporal_server(db_file: Path | None = None) -> Iterator[str]:
    """Yield the address of a fresh server: in memory, or on `db_file` with every commit synced."""
    port = free_port()
    command = ["temporal", "server", "start-dev", "--headless", "--log-level", "error"]
    command += ["--ip", HOST, "--port", str(port)]
    if db_file is not None:
        command += ["--db-filename", str(db_file)]
        command += ["--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=FULL"]
    for name, value in SETTINGS.items():
        command += ["--dynamic-config-value", f"{name}={value}"]
    with serving(command, port, env=ENVIRONMENT):
        address = f"{HOST}:{port}"
        until_succeeds(["temporal", "workflow", "count", "--address", address])
        yield address
