"""A PostgreSQL that syncs its commits, and that a test can crash or starve of disk space."""

import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from benchmarks.postgres_server import AS_POSTGRES, SETTINGS, give_to_postgres, postgres_binaries
from benchmarks.processes import HOST, free_port, until_succeeds

_DISK_SIZE = "768m"
_SETTINGS = SETTINGS | {"shared_buffers": "64MB", "min_wal_size": "2MB", "max_wal_size": "32MB"}


class CrashablePostgres(ExitStack):
    def __init__(self):
        super().__init__()
        self.port = free_port()

    def url(self, port=None):
        return f"postgresql://postgres@{HOST}:{port or self.port}/postgres"

    def __enter__(self):
        with ExitStack() as stack:
            self._disk = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            self._data, self._filler = self._disk / "data", self._disk / "filler"
            mount = ["mount", "-t", "tmpfs", "-o", f"size={_DISK_SIZE}", "tmpfs", self._disk]
            self.has_own_disk = not subprocess.run(mount, capture_output=True).returncode
            if self.has_own_disk:
                stack.callback(subprocess.run, ["umount", self._disk], check=True)
            give_to_postgres(self._disk)
            # With small segments, a full disk soon stops the write-ahead log too.
            options = ["--username=postgres", "--auth=trust", "--no-sync", "--wal-segsize=1"]
            self._run("initdb", *options, "--encoding=UTF8", "--locale=C")
            stack.callback(self.crash)
            self.start()
            self.push(stack.pop_all())
        return self

    def _run(self, program, *arguments, check=True):
        command = [*AS_POSTGRES, postgres_binaries() / program, "--pgdata", self._data, *arguments]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        subprocess.run(command, check=check, cwd=self._disk, **quiet)

    def start(self):
        """Returns once it has recovered, and takes connections."""
        options = " ".join(f"--{name}={value}" for name, value in _SETTINGS.items())
        self._run("pg_ctl", "start", "--options", f"-p {self.port} {options}")
        until_succeeds([postgres_binaries() / "pg_isready", "--dbname", self.url()])

    def crash(self):
        self._run("pg_ctl", "stop", "--mode=immediate", check=False)  # it may be down already

    def fill_disk(self):
        assert self.has_own_disk
        with suppress(OSError), self._filler.open("wb", buffering=0) as filler:
            os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(self._disk).free - 2**20)
            filler.seek(0, os.SEEK_END)
            for _ in range(64):
                filler.write(bytes(2**20))

    def free_disk(self):
        """PostgreSQL stops when its log cannot grow, so an operator may have to start it."""
        self._filler.unlink()
        probe = [postgres_binaries() / "pg_isready", "--quiet", "--dbname", self.url()]
        if subprocess.run(probe).returncode:
            self.crash()
            self.start()
