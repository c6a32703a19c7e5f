"""What a run may use."""

import contextlib
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from reviewkit.records import Model

Isolation = Literal["bubblewrap", "landlock"]
Breach = Literal["time", "memory", "processes", "disk", "output", "calls"]

BREACHES: dict[Breach, str] = {
    "time": "The submission ran out of time.",
    "memory": "The submission went over the memory limit.",
    "processes": "The submission started more processes than the limit allows.",
    "disk": "The submission wrote more than the disk limit allows.",
    "output": "The submission printed more than the output limit allows (64 MB, or output_kb if larger).",
    "calls": "The submission made more file calls than can be recorded.",
}


class Limits(Model):
    """Limits for one run, over its whole process tree."""

    run_seconds: PositiveFloat = 30
    row_seconds: PositiveFloat = 5
    memory_mb: PositiveInt = 1024
    processes: PositiveInt = 64
    disk_mb: PositiveInt = 256
    output_kb: PositiveInt = 1024
    """What is kept of a log: the streams of a function or a service. The rest fails nothing."""

    @property
    def whole_output_bytes(self) -> int:
        """What a command may print. A check may compare that, so it is never cut."""
        return max(self.output_kb << 10, 64 << 20)


def usable_cores() -> int:
    """How many programs can run at full speed here, within a container's CPU quota."""
    if sys.platform != "linux":
        return os.cpu_count() or 1
    return min([len(os.sched_getaffinity(0)), *map(math.ceil, _cpu_quotas())])


def _cpu_quotas() -> Iterator[float]:
    """In cores, the quota of this process's control group and of each one above it."""
    listing = Path("/proc/self/cgroup")
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, group = line.split(":", 2)
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        for level in (Path(group), *Path(group).parents):
            folder = Path("/sys/fs/cgroup", controllers, level.relative_to("/"))
            with contextlib.suppress(OSError, ValueError):  # There is no such file, or it says "max".
                quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                yield from [quota / period] if quota > 0 else []
