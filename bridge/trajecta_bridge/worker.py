"""The caller's handle on one worker process."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Pipe, wait
from pathlib import Path
from typing import Any

from trajecta_bridge.errors import WorkerError

START_SECONDS = 120
LOG_BYTES = 2000


def r_environment() -> dict[str, str]:
    """Return the environment in which a conda environment's R is found without activating it."""
    search_path = [str(Path(sys.executable).parent), *os.get_exec_path()]
    return os.environ | {"PATH": os.pathsep.join(search_path)}


class Worker:
    """A process running R. It talks over pipes of its own, so whatever R prints is harmless."""

    def __init__(self) -> None:
        self._log_tail = b""
        self._scratch = tempfile.mkdtemp(prefix="r-worker-")  # a killed R cannot tidy up
        requests, self._requests = Pipe(duplex=False)
        self._replies, replies = Pipe(duplex=False)
        self._log, log = Pipe(duplex=False)
        pipes = requests.fileno(), replies.fileno()
        program = [sys.executable, "-P", "-m", "trajecta_bridge.server"]
        settings = {
            "LC_ALL": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
            "R_PROFILE_USER": os.devnull,
            "TMPDIR": self._scratch,
        }
        with requests, replies, log:
            self._process = subprocess.Popen(
                [*program, *map(str, pipes), self._scratch],
                stdin=subprocess.DEVNULL,
                stdout=log.fileno(),
                stderr=subprocess.STDOUT,
                pass_fds=pipes,
                env=r_environment() | settings,
            )

    def ping(self) -> None:
        """Wait until the worker is ready, or raise WorkerError."""
        self.ask(None, START_SECONDS)

    def ask(
        self, request: Any, timeout: float, on_output: Callable[[str], None] | None = None
    ) -> Any:
        """Return the answer to a request. Any exception kills the worker, which may be busy."""
        try:
            with suppress(BrokenPipeError):  # _receive reports a dead worker, with the cause
                self._requests.send(request)
            while True:
                kind, content = self._receive(timeout)
                if kind == "done":
                    self._log_tail = b""
                    return content
                if on_output:
                    on_output(content)
        except BaseException:
            self.kill()
            raise

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self.disconnect()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def disconnect(self) -> None:
        """Close this process's ends of the pipes. The worker exits when nobody holds them."""
        for pipe in self._requests, self._replies, self._log:
            pipe.close()
        self._process.poll()  # after a fork, this tells Popen that the child is not ours

    def _receive(self, timeout: float) -> tuple[str, Any]:
        while ready := wait([self._log, self._replies], timeout):
            if self._log in ready and (text := os.read(self._log.fileno(), 65536)):
                self._log_tail = (self._log_tail + text)[-LOG_BYTES:]
                continue
            try:
                return self._replies.recv()
            except (EOFError, OSError):
                raise WorkerError(self._cause_of_death()) from None
        raise WorkerError(
            f"R printed nothing for {timeout:g} seconds and was stopped as hung. If it needs "
            "longer, set TRAJECTA_R_TIMEOUT to more seconds."
        )

    def _cause_of_death(self) -> str:
        code = self._process.wait()
        cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        last_line = self._log_tail.decode(errors="replace").strip().rpartition("\n")[2]
        return f"The R process stopped ({cause}). {last_line}".strip()
