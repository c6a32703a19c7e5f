"""Running one function over many ids, on this machine's cores."""

import contextlib
import gc
import math
import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

import psutil

from reviewkit.errors import ReviewkitError
from reviewkit.sandbox.limits import usable_cores

T = TypeVar("T")

_PR_SET_PDEATHSIG = 1
_SECONDS_TO_BE_SLOW = 10


def run_locally(work: Callable[[str], T], ids: Sequence[str], jobs: int | None = None) -> Iterator[T]:
    """Results as they come. Workers are forked, so they start with whatever this process has loaded.

    Unless `jobs` is given, slow work that leaves a core idle, as a hang may, does not hold up the rest.
    """
    if sys.platform != "linux":
        yield from map(work, ids)
        return
    cores, waiting = jobs or usable_cores(), list(reversed(ids))
    busy: dict[Any, float] = {}
    idle: list[Connection] = []
    with contextlib.ExitStack() as workers:
        while waiting or busy:
            slow = sum(time.monotonic() - began > _SECONDS_TO_BE_SLOW for began in busy.values())
            spare = 0 if jobs or not slow else min(slow, cores, len(busy) - cores + _idle_cores())
            while waiting and len(busy) < cores + max(spare, 0):
                line = idle.pop() if idle else workers.enter_context(_worker(work))
                line.send(waiting.pop())
                busy[line] = time.monotonic()
            for answered in wait(list(busy), timeout=1):
                assert isinstance(answered, Connection)
                del busy[answered]
                idle.append(answered)
                yield _result_from(answered)


def _idle_cores() -> int:
    return math.floor((1 - psutil.cpu_percent(interval=0.05) / 100) * (os.cpu_count() or 1) + 0.3)


def _result_from(line: Connection) -> Any:
    try:
        result, error = line.recv()
    except (EOFError, OSError):
        raise ReviewkitError(
            "A worker process was killed.", "Run this again; finished work is kept."
        ) from None
    if error:
        raise error
    return result


@contextlib.contextmanager
def _worker(work: Callable[[str], Any]) -> Iterator[Connection]:
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=_serve, args=(work, theirs, os.getpid()))
    with theirs:
        process.start()
    try:
        yield ours
        with contextlib.suppress(OSError):
            ours.send(None)
    except BaseException:
        process.kill()
        raise
    finally:
        process.join()
        ours.close()


def _serve(work: Callable[[str], Any], line: Connection, parent: int) -> None:
    die_with(parent)
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the parent's to act on.
    gc.freeze()  # The collector would otherwise touch, and so copy, every inherited page.
    gc.set_threshold(5000)  # A worker lives long, whatever its parent chose for a short life.
    for each in iter(line.recv, None):
        try:
            line.send((work(each), None))
        except Exception as error:
            error.add_note(traceback.format_exc())  # Its own is lost on the way.
            line.send((None, error))


def die_with(parent: int) -> None:
    """Make a forked process end with its parent, however the parent ends."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)
