"""Places where a SQLite database would lose work."""

import os
import re
from contextlib import suppress
from pathlib import Path

from perdure.core.errors import BadDatabase

_NETWORKED = re.compile(
    r"nfs\d?|cifs|smb3|smbfs|afs|ceph|lustre|gpfs|beegfs"
    r"|fuse\.(sshfs|glusterfs|s3fs|gcsfuse|rclone|juicefs|blobfuse2?)"
)


def check(path: str, mounts: Path = Path("/proc/self/mountinfo")) -> None:
    point, kind = _mount_of(path, mounts)
    if point == path:
        raise BadDatabase(
            f"{path} is mounted on its own, so its WAL, which holds the latest work, would stay "
            "outside the volume. Mount the folder that holds it."
        )
    if _NETWORKED.fullmatch(kind):
        raise BadDatabase(
            f"{path} is on a network file system ({kind}), where SQLite loses work. "
            "Use a local disk, or PostgreSQL."
        )
    check_name(path)


def check_name(path: str) -> None:
    is_linked = os.path.isfile(path) and os.stat(path).st_nlink > 1
    if is_linked and not os.path.exists(f"{path}-lock"):  # it has never been used by this name
        raise BadDatabase(
            f"{path} is a hard link to another file, and cannot see the work in that one's WAL. "
            "Use the first path, a symbolic link, or a copy from `perdure backup`."
        )


def _mount_of(path: str, mounts: Path) -> tuple[str, str]:
    """Its mount point and kind of file system, where the system says."""
    found = "", ""
    with suppress(OSError):
        for line in os.fsdecode(mounts.read_bytes()).splitlines():
            mount, _, source = line.partition(" - ")
            point = re.sub(r"\\(\d{3})", lambda code: chr(int(code[1], 8)), mount.split(" ")[4])
            if Path(path).is_relative_to(point) and len(point) >= len(found[0]):
                found = point, source.split(" ")[0]
    return found
