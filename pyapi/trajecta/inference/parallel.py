"""Independent tasks through joblib: on threads, on a backend of the user's, or on a cluster."""

import threading
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs, parallel_config
from joblib.parallel import ParallelBackendBase, SequentialBackend, get_active_backend

from trajecta.errors import TrajectaError
from trajecta.inference.cluster import active_client, backend_of
from trajecta.inference.threads import Advance, one_blas_thread, task_advance
from trajecta.progress import progress_bar
from trajecta.settings import require_jobs

Item = TypeVar("Item")
Result = TypeVar("Result")


@one_blas_thread()
def map_tasks(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    n_jobs: int | None,
    label: str,
    progress: bool | None,
) -> list[Result]:
    """``[work(item) for item in items]``, in parallel and with a progress bar.

    ``work`` and an item may be copied to another process and run twice. So each item brings its
    own seed or generator, and a task changes nothing outside itself. Loops within parallel tasks
    run serially. A long task calls ``threads.task_advance.get()`` with each share of its work
    that is done, which moves the bar and stops it after Ctrl-C or another task's failure.
    """
    require_jobs(n_jobs)
    items = list(items)
    backend, n_workers = _choose_backend(n_jobs, len(items))
    stop, advance_outer, shares = threading.Event(), task_advance.get(), [0.0] * len(items)
    with progress_bar(label, len(items), progress) as bar:

        def task(number: int) -> _Task:
            def advance(share: float) -> None:
                if stop.is_set():
                    raise CancelledError
                advance_outer(0)
                if share:
                    shares[number] += share
                    bar.advance(share)

            return _Task(work, items[number], advance, alone=n_workers == 1)

        outcomes = Parallel(
            n_workers,
            backend,
            return_as="generator" if backend.supports_return_generator else "list",
            max_nbytes=None,  # read-only memory maps would make the kernels compile again
        )(delayed(task(number))() for number in range(len(items)))
        results: list[Result] = []
        shown: dict[Any, Any] = {}
        try:
            for number, outcome in enumerate(outcomes):
                results.append(outcome.unwrap(shown))
                advance_outer(0)
                bar.advance(1 - shares[number])
        except BaseException as error:
            stop.set()
            if backend.supports_return_generator:
                outcomes.throw(error)  # cancels the rest, without joblib's warning about that
            raise
    return results


def _choose_backend(n_jobs: int | None, n_tasks: int) -> tuple[ParallelBackendBase, int]:
    if (client := active_client.get()) is not None and n_tasks:
        return backend_of(client)
    if (n_workers := min(effective_n_jobs(n_jobs), n_tasks)) <= 1:
        return SequentialBackend(nesting_level=0), 1
    return get_active_backend(prefer="threads")[0], n_workers


@dataclass
class _Outcome:
    """Errors come back as values, so that the first in order is raised wherever tasks ran."""

    result: Any = None
    error: Exception | None = None
    warned: list[tuple[Warning, type[Warning], str, int]] = field(default_factory=list)

    def unwrap(self, shown: dict[Any, Any]) -> Any:
        for warning in self.warned:
            warnings.warn_explicit(*warning, registry=shown)
        if self.error is not None:
            raise self.error
        return self.result


class _Task:
    """Not a dataclass, which Dask would take apart, and print with its patients' rows."""

    def __init__(
        self, work: Callable[[Any], Any], item: Any, advance: Advance, alone: bool
    ) -> None:
        self.work, self.item, self.alone = work, item, alone
        self.advance: Advance | None = advance  # None in another process

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"advance": None}

    def __call__(self) -> _Outcome:
        if self.advance is None:
            return copy_context().run(self._run_elsewhere)
        return copy_context().run(self._run, self.advance)

    def _run(self, advance: Advance) -> _Outcome:
        task_advance.set(advance)
        active_client.set(None)
        try:
            with nullcontext() if self.alone else parallel_config("sequential"):
                return _Outcome(self.work(self.item))
        except Exception as error:
            if self.alone:
                raise
            return _Outcome(error=error)

    def _run_elsewhere(self) -> _Outcome:
        with _recorder.recording() as warned:
            outcome = self._run(lambda share: None)
        outcome.warned = warned
        if outcome.error and not isinstance(outcome.error, TrajectaError):
            trace = "".join(traceback.format_tb(outcome.error.__traceback__))
            outcome.error.add_note(f"On the worker:\n{trace}")
        return outcome


class _WarningRecorder:
    """Keeps each task's warnings for its caller's filters to judge.

    ``catch_warnings`` is not thread-safe, so all the tasks in a process share one.
    """

    def __init__(self) -> None:
        self._lock, self._running, self._catching = threading.Lock(), 0, ExitStack()
        self._warned: ContextVar[list[Any]] = ContextVar("warned")

    @contextmanager
    def recording(self) -> Iterator[list[Any]]:
        self._warned.set([])
        with self._lock:
            if not self._running:
                self._start()
            self._running += 1
        try:
            yield self._warned.get()
        finally:
            with self._lock:
                self._running -= 1
                if not self._running:
                    self._catching.close()

    def _start(self) -> None:
        show = warnings.showwarning

        def record(*warning: Any, **options: Any) -> None:
            if (warned := self._warned.get(None)) is None:
                show(*warning, **options)
            else:
                warned.append(warning[:4])

        self._catching.enter_context(warnings.catch_warnings())
        for category in (UserWarning, RuntimeWarning):
            warnings.simplefilter("always", category)
        warnings.showwarning = record


_recorder = _WarningRecorder()
