"""Running one function over many ids, on an existing Dask cluster."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from reviewkit.errors import InputError, ReviewkitError, log

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")
_RETRIES = 3


def run_on_cluster(
    work: Callable[[str], T], ids: Sequence[str], scheduler: str, prove: Callable[[], str | None]
) -> Iterator[T]:
    """Results as they come. `prove` runs first on each worker, and says why it is unfit, if it is."""
    try:
        from distributed import Client, Future
    except ImportError:
        raise InputError("--scheduler needs Dask.", "Install reviewkit with its `dask` extra.") from None
    try:
        client = Client(scheduler, timeout=15, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler}: {error}.", "Check the address."
        ) from None
    with client:
        waiting = deque(ids)
        running: dict[Future[T], tuple[str, str]] = {}
        fit: dict[str, bool] = {}
        deaths = Counter[str]()
        while waiting or running:
            # Asked each time round, since workers die, and come back under new addresses.
            threads = client.nthreads()
            fit |= {worker: _is_fit(client, worker, prove) for worker in sorted(threads.keys() - fit.keys())}
            for future, (candidate, worker) in list(running.items()):
                if future.status in ("finished", "error") and worker in threads:
                    del running[future]
                    yield future.result()
                elif worker not in threads:
                    del running[future]
                    future.cancel()
                    waiting.append(candidate)
                    deaths[candidate] += 1
                    if deaths[candidate] > _RETRIES:
                        raise ReviewkitError(f"Workers keep dying on {candidate}.", "Grade on this machine.")
            usable = [worker for worker in threads if fit[worker]]
            if waiting and not usable:
                cause = f"No worker of {scheduler} is fit to grade."
                raise ReviewkitError(cause, "Start or mend one, and run this again; finished work is kept.")
            busy = Counter(worker for _, worker in running.values())
            for worker in usable:
                for _ in range(min(2 * threads[worker] - busy[worker], len(waiting))):
                    candidate = waiting.popleft()
                    running[client.submit(work, candidate, workers=[worker], pure=False)] = candidate, worker
            time.sleep(0.02)


def _is_fit(client: "Client", worker: str, prove: Callable[[], str | None]) -> bool:
    try:
        fault = client.run(prove, workers=[worker])[worker]
    except Exception as error:
        fault = f"it cannot run this reviewkit ({type(error).__name__}: {error})."
    if fault:
        log.warning("Worker %s is left out: %s", worker, fault)
    return not fault
