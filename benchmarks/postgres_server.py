"""A throwaway PostgreSQL cluster from Debian's binaries, with every commit synced."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.processes import HOST, free_port, serving, until_succeeds

SETTINGS = {
    "listen_addresses": HOST,
    "unix_socket_directories": "",
    "fsync": "on",
    "synchronous_commit": "on",
    "shared_buffers": "512MB",
}
# PostgreSQL and PgBouncer refuse to run as root. Popen's `user` would fork, and if gRPC is in use,
# its fork handlers can abort the child.
_IS_ROOT = os.geteuid() == 0
AS_POSTGRES = ["setpriv", "--reuid=postgres", "--regid=postgres", "--init-groups"] * _IS_ROOT


def give_to_postgres(directory: Path) -> None:
    if _IS_ROOT:
        shutil.chown(directory, "postgres")


def postgres_binaries() -> Path | None:
    found = [initdb.parent for initdb in Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    return max(found, key=lambda binaries: float(binaries.parent.name), default=None)


@contextmanager
def postgres_server(
    directory: Path, durable: bool = True, **more: str
) -> Iterator[tuple[str, int]]:
    """Yield the URL and process id of a cluster in the empty `directory`.

    Tests that never crash the machine can do without `durable`, and set up far more quickly.
    """
    binaries = postgres_binaries()
    if binaries is None:
        raise RuntimeError("PostgreSQL is not installed. Run: apt-get install postgresql")
    give_to_postgres(directory)
    initdb = [binaries / "initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8"]
    initdb += ["--locale=C", "--no-sync", directory]
    subprocess.run([*AS_POSTGRES, *initdb], check=True, cwd=directory, stdout=subprocess.DEVNULL)

    port = free_port()
    command = [binaries / "postgres", "-D", directory, "-p", port]
    command += [f"--{name}={value}" for name, value in (SETTINGS | more).items()]
    command += [] if durable else ["--fsync=off", "--shared_buffers=64MB"]
    with serving([*AS_POSTGRES, *command], port, cwd=directory) as pid:
        url = f"postgresql://postgres@{HOST}:{port}/postgres"
        until_succeeds([binaries / "pg_isready", "--dbname", url])
        yield url, pid
