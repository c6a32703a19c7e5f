"""Telling whether the machine, and not the command, may have made a run fail."""

import re

import psutil

from reviewkit.sandbox import tasks
from reviewkit.sandbox.limits import Limits
from reviewkit.sandbox.process import Disturbance

# How C, Python, Node, Go, Rust, Java and SQLite report the kernel's errors. A command can print these too, so
# alone they only earn it another try.
_NO_SPACE = re.compile(
    r"ENOSPC|EDQUOT|[Nn]o space left|[Dd]isk quota exceeded|disk is full|No usable temporary"
)
_NO_MEMORY = re.compile(
    r"ENOMEM|MemoryError|annot allocate memory|out of memory|bad_alloc|allocation (?:of \d+ bytes )?failed"
    r"|can't start new thread|EAGAIN|esource temporarily unavailable"
)
_CHILD_KILLED = re.compile(r"SIGKILL|SIGTERM|\bKilled\b|signal: killed|terminated abruptly")
# A part of each of those, and of a refusal. Looking for these first is far quicker.
_HINTS = (
    *("ENOSPC", "EDQUOT", "o space", "quota", "disk is full", "usable temporary"),
    *("ENOMEM", "emory", "alloc", "new thread", "EAGAIN", "temporarily"),
    *("SIGKILL", "SIGTERM", "illed", "abruptly"),
    *("EACCES", "EPERM", "denied", "not permitted"),
)
# HUP, INT, QUIT, KILL, USR1, USR2 and TERM, as a shell reports them. A crash raises none of these.
_KILLED = {128 + number for number in (1, 2, 3, 9, 10, 12, 15)}
_SIGKILL = 128 + 9
_ALMOST_NO_SPACE = 32 << 20


def complaints_in(said: bytes) -> list[str]:
    """The lines of a command's output that may report an error of the kernel's. They are near its ends."""
    ends = (said if len(said) < 1 << 15 else said[: 1 << 14] + b"\n" + said[-(1 << 14) :]).decode("latin-1")
    hints = [hint for hint in _HINTS if hint in ends]
    lines = ends.replace("\\n", "\n").splitlines() if hints else []
    return [line for line in lines if any(hint in line for hint in hints)]


def out_of_memory_kills() -> int:
    """How many processes the kernel has killed for want of memory."""
    found = re.search(rb"\noom_kill (\d+)", tasks.read("/proc/vmstat"))
    return int(found[1]) if found else 0


def by_signal(
    exit_code: int | None, complaints: str, sandbox_died: bool, earlier_kills: int
) -> Disturbance | None:
    """A command can kill itself, but not the sandbox around it."""
    code = 128 - exit_code if exit_code and exit_code < 0 else exit_code
    if code == _SIGKILL and out_of_memory_kills() > earlier_kills:
        return Disturbance("memory", certain=True)
    if code in _KILLED:
        return Disturbance("signal", certain=sandbox_died)
    return Disturbance("signal") if _CHILD_KILLED.search(complaints) else None


def by_shortage(complaints: str, limits: Limits, least_space: int, disk_share: float) -> Disturbance | None:
    """It is the machine's fault if it had less space or memory to give than the limits promise."""
    allowance = (limits.disk_mb << 20) * (1 - disk_share)
    # A command may catch the error and say nothing, so a nearly full disk is blamed without its word.
    if least_space < min(allowance, _ALMOST_NO_SPACE):
        return Disturbance("space", certain=True)
    if _NO_SPACE.search(complaints):
        return Disturbance("space", certain=least_space < allowance)
    if _NO_MEMORY.search(complaints):
        return Disturbance("memory", certain=psutil.virtual_memory().available < limits.memory_mb << 20)
    return None
