"""What a run may use."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from reviewkit.records import Model

Breach = Literal["time", "memory", "processes", "disk", "calls"]

BREACHES: dict[Breach, str] = {
    "time": "The submission ran out of time.",
    "memory": "The submission went over the memory limit.",
    "processes": "The submission started more processes than the limit allows.",
    "disk": "The submission wrote more than the disk limit allows.",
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
    """For each stream. The rest is read and dropped, and fails nothing."""
