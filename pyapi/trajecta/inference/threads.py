"""Work on threads, for kernels that release the GIL and for calls to R."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from typing import TypeVar

from joblib import effective_n_jobs

Advance = Callable[[float], None]
Item = TypeVar("Item")
Result = TypeVar("Result")


def map_threads(
    work: Callable[[Item, Advance], Result],
    items: Sequence[Item],
    advance: Advance,
    n_jobs: int | None,
) -> list[Result]:
    """After a failure or Ctrl-C, the other threads stop at their next report of progress."""
    n_threads = min(effective_n_jobs(n_jobs), len(items))
    if n_threads <= 1:
        return [work(item, advance) for item in items]
    stop = threading.Event()

    def advance_or_stop(amount: float) -> None:
        if stop.is_set():
            raise CancelledError
        advance(amount)

    pool = ThreadPoolExecutor(n_threads)
    try:
        futures = [pool.submit(work, item, advance_or_stop) for item in items]
        for future in wait(futures, return_when=FIRST_EXCEPTION).done:
            future.result()
        return [future.result() for future in futures]
    finally:
        stop.set()
        pool.shutdown(wait=False, cancel_futures=True)
