"""How many CPUs this process may use. A container sees all of its host's."""

import math
import os
from contextlib import suppress
from pathlib import Path


def available(cgroups: Path = Path("/sys/fs/cgroup")) -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # The quota and its period, in versions 2 and 1 of control groups.
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # there is no quota
            quota, period = map(int, " ".join((cgroups / n).read_text() for n in names).split())
            if quota > 0:
                return min(math.ceil(quota / period), count or 1)
    return count or 1
