"""Timing whole processes. CPU time counts all descendants, also those that a sandbox orphans."""

import contextlib
import ctypes
import os
import resource
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


@dataclass
class Cost:
    wall: float = 0
    cpu: float = 0
    megabytes: float = 0


def cpu_so_far() -> float:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def megabytes_of(pid: int) -> float:
    try:
        own = Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]
        children = " ".join(each.read_text() for each in Path(f"/proc/{pid}/task").glob("*/children")).split()
    except (OSError, IndexError):
        return 0
    return int(own) / 1024 + sum(megabytes_of(int(child)) for child in children)


def measure(*commands: list[object], cwd: Path | None = None, memory: bool = False) -> Cost:
    cost, started, cpu_before = Cost(), time.perf_counter(), cpu_so_far()
    for command in commands:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([str(word) for word in command], cwd=cwd, **quiet) as process:
            while memory and process.poll() is None:
                cost.megabytes = max(cost.megabytes, megabytes_of(process.pid))
                time.sleep(0.25)
        assert process.returncode == 0, command
    cost.wall, cost.cpu = time.perf_counter() - started, cpu_so_far() - cpu_before
    return cost


def compare(title: str, unit: str, rounds: int, first, second) -> None:
    """Take turns, so that a busy moment falls on both, and print the medians."""
    pairs = [(first(), second()) for _ in range(rounds)]
    one, other = (statistics.median(side) for side in zip(*pairs, strict=True))
    print(f"{title}: {one:.2f} / {other:.2f} {unit} = {one / other:.3g}", flush=True)
