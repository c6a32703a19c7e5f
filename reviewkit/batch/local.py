"""Running one function over many ids, on this machine's cores."""

import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from reviewkit.errors import ReviewkitError
from reviewkit.sandbox.limits import usable_cores

T = TypeVar("T")

_work: list[Callable[[str], Any]] = []


def run_locally(work: Callable[[str], T], ids: Sequence[str], jobs: int | None = None) -> Iterator[T]:
    """Results as they come. Workers are forked, so they start with whatever this process has loaded."""
    if sys.platform != "linux" or not ids:
        yield from map(work, ids)
        return
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor, as_completed
    from concurrent.futures.process import BrokenProcessPool

    others = set(multiprocessing.active_children())
    workers = min(jobs or usable_cores(), len(ids))
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start, (work, os.getpid()))
    try:
        for future in as_completed([pool.submit(_call, each) for each in ids]):
            yield future.result()
    except BrokenProcessPool:
        raise ReviewkitError(
            "A worker process was killed.", "Run this again; finished work is kept."
        ) from None
    except BaseException:
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _start(work: Callable[[str], Any], parent: int) -> None:
    import gc

    from reviewkit.batch.lifetime import die_with

    die_with(parent)
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the parent's to act on.
    gc.freeze()  # The collector would otherwise touch, and so copy, every inherited page.
    gc.set_threshold(5000)  # A worker lives long, whatever its parent chose for a short life.
    _work[:] = [work]


def _call(candidate: str) -> Any:
    return _work[0](candidate)
