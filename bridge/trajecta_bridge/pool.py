"""Keep idle workers for reuse. A deque's pop and append are atomic, so threads need no lock."""

import atexit
import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from weakref import WeakSet

from trajecta_bridge.errors import WorkerError
from trajecta_bridge.worker import Worker

_idle: deque[Worker] = deque()
_started: WeakSet[Worker] = WeakSet()


@contextmanager
def borrowed_worker() -> Iterator[Worker]:
    """Lend a live worker, and take it back unless the block raises."""
    worker = _live_worker()
    yield worker
    _idle.append(worker)


def _live_worker() -> Worker:
    with suppress(IndexError):
        while True:
            worker = _idle.pop()
            with suppress(WorkerError):
                worker.ping()
                return worker
    worker = Worker()
    _started.add(worker)
    worker.ping()
    return worker


@atexit.register
def stop_idle_workers() -> None:
    with suppress(IndexError):
        while True:
            _idle.pop().kill()


def _forget_workers() -> None:
    """A forked child must neither talk to its parent's workers nor keep them alive."""
    for worker in _started:
        worker.disconnect()
    _started.clear()
    _idle.clear()


if os.name == "posix":
    os.register_at_fork(after_in_child=_forget_workers)
