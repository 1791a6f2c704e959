"""A Dask cluster as the place where independent tasks run."""

import pickle
import platform
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.metadata import version
from typing import Any

from joblib.parallel import ParallelBackendBase, SequentialBackend

from trajecta.errors import EngineError, SettingError, TrajectaError

_CONNECT_SECONDS = 5
_WORKER_SECONDS = 30  # workers are often started together with the analysis
active_client: ContextVar[Any] = ContextVar("client", default=None)


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Within this block, folds, imputations and other independent tasks run on a Dask cluster.

    ``address`` is the scheduler's, such as ``"tls://host:8786"``. With None, nothing changes.
    The tasks go there whatever ``n_jobs`` is, and they carry patients' rows to the workers.
    """
    if address is None:
        yield
        return
    with _connect(address) as client:
        import dask

        with _cluster_failures():
            _check_workers(client, address)
        token = active_client.set(client)
        try:
            # Each task carries its data on purpose, so that no worker holds the only copy.
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
                yield
        finally:
            active_client.reset(token)


def backend_of(client: Any) -> tuple[ParallelBackendBase, int]:
    """A joblib backend, and its number of workers."""
    with _cluster_failures():
        n_threads = sum(client.nthreads().values())
    # Given one worker, joblib would run the tasks here.
    return _ClusterBackend(client), max(2, n_threads)


def _connect(address: str) -> Any:
    example = "such as tcp://host:8786 or tls://host:8786"
    if not isinstance(address, str) or not address.strip():
        raise SettingError(f"Give the Dask scheduler's address, {example}, not {address!r}.")
    try:
        from distributed import Client
    except ImportError as error:
        raise EngineError(
            "A cluster needs Dask. Run `pip install '.[dask]'` in trajecta's source folder, or "
            "`pip install distributed`."
        ) from error
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise EngineError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Check that it is running, its "
            f"address ({example}) and, for tls://, the certificates in Dask's configuration."
        ) from error


def _check_workers(client: Any, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=_WORKER_SECONDS)
    except TimeoutError:
        raise EngineError(
            f"The Dask scheduler at {address} has no workers after {_WORKER_SECONDS} seconds. "
            f"Start some with `dask worker {address}`."
        ) from None
    # Functions travel as bytecode, which differs between Python's minor versions.
    here = platform.python_version_tuple()[:2]
    for worker, python in client.run(platform.python_version_tuple).items():
        if tuple(python[:2]) != here:
            raise EngineError(
                f"The Dask worker {worker} has Python {'.'.join(python[:2])}, and this is "
                f"{'.'.join(here)}. Use the same environment or container on every machine."
            )
    for worker, found in client.run(version, "trajecta", on_error="return").items():
        _require_our_version(found if isinstance(found, str) else None, worker)


def _require_our_version(found: str | None, worker: str) -> None:
    if found != (ours := version("trajecta")):
        has = f"has trajecta {found}" if found else "does not have trajecta"
        raise EngineError(
            f"The Dask worker {worker} {has}. Install trajecta {ours} on every worker, and "
            "restart them."
        )


@contextmanager
def _cluster_failures() -> Iterator[None]:
    from distributed import KilledWorker

    try:
        yield
    except KilledWorker as error:
        raise EngineError(
            "Several Dask workers died while running the same task, perhaps for lack of memory. "
            "See their logs, and give each more memory or fewer threads."
        ) from error
    except TrajectaError:
        raise
    except Exception as error:  # a task's own errors come back as values
        raise EngineError(
            f"The Dask cluster failed ({type(error).__name__}: {error}). Check that the scheduler "
            "is still running, and see the workers' logs."
        ) from error


class _ClusterBackend(ParallelBackendBase):
    """joblib's own Dask backend keeps large arguments on the workers, where they die with them,
    and waits for ever on a task that the scheduler has given up."""

    supports_retrieve_callback = True

    def __init__(self, client: Any) -> None:
        super().__init__(nesting_level=0)
        self._client, self._pending = client, set[Any]()

    def effective_n_jobs(self, n_jobs: int) -> int:
        return n_jobs

    def get_nested_backend(self) -> tuple[ParallelBackendBase, None]:
        return SequentialBackend(nesting_level=1), None

    def submit(self, func: Callable[[], Any], callback: Callable[[Any], None]) -> Any:
        import cloudpickle

        # Local, so that it travels by value and can speak for a late worker that lacks trajecta.
        def trajecta_task(payload: bytes, wanted: str) -> tuple[str, str | None, Any]:
            from importlib import metadata

            from distributed import get_worker

            found = next((d.version for d in metadata.distributions(name="trajecta")), None)
            # Unpickled afresh, so a task that is rerun finds its generators unused.
            return get_worker().address, found, pickle.loads(payload)() if found == wanted else None

        try:
            payload = cloudpickle.dumps(func)
            future = self._client.submit(trajecta_task, payload, version("trajecta"), pure=False)
        except Exception as error:  # raised on a callback's thread, it would be lost
            future = Future()
            future.set_exception(error)
        self._pending.add(future)
        future.add_done_callback(callback)
        return future

    apply_async = submit  # its name before joblib 1.5

    def retrieve_result_callback(self, future: Any) -> Any:
        self._pending.discard(future)
        with _cluster_failures():
            worker, found, outcomes = future.result()
        _require_our_version(found, worker)
        return outcomes

    def abort_everything(self, ensure_ready: bool = True) -> None:
        if self._client.status == "running":
            self._client.cancel([f for f in self._pending.copy() if not isinstance(f, Future)])
