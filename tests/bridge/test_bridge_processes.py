"""What happens to workers when the calling program is interrupted, killed or forked."""

import os
import select
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from textwrap import dedent

import pytest

pytestmark = pytest.mark.r

R_FUNCTIONS = """
pid <- function() Sys.getpid()
busy <- function() {
  witness <<- fifo("witness", "w")
  cat("busy")
  optim(0, abs, method = "SANN", control = list(maxit = 2e9))
}
"""

PREAMBLE = """
import os, signal, sys, time
from pathlib import Path
from trajecta_bridge import call

signal.signal(signal.SIGINT, signal.default_int_handler)

def r(name):
    return call(Path("functions.R"), name, {}, on_output=lambda text: print(text, flush=True)).value
"""


@contextmanager
def running(code, folder):
    """Run a script with no ``__main__`` guard, in a process group of its own."""
    (folder / "functions.R").write_text(R_FUNCTIONS)
    (folder / "script.py").write_text(PREAMBLE + dedent(code))
    command = [sys.executable, "script.py"]
    env = os.environ | {"TMPDIR": str(folder)}  # the last kill leaves nobody to tidy up
    with subprocess.Popen(
        command, cwd=folder, env=env, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as program:
        try:
            yield program
        finally:
            with suppress(ProcessLookupError):
                os.killpg(program.pid, signal.SIGKILL)


@pytest.fixture
def busy_worker_exits(tmp_path):
    """The busy worker holds a named pipe open, so the pipe's end of file marks its death."""
    os.mkfifo(tmp_path / "witness")
    witness = os.open(tmp_path / "witness", os.O_RDONLY | os.O_NONBLOCK)
    yield lambda: bool(select.select([witness], [], [], 120)[0])
    os.close(witness)


def test_an_interrupt_kills_the_worker_and_the_next_call_works(tmp_path, busy_worker_exits):
    code = """
        try:
            r("busy")
        except KeyboardInterrupt:
            print(r("pid").size, flush=True)
            time.sleep(600)
    """
    with running(code, tmp_path) as program:
        assert program.stdout.readline() == "busy\n"
        program.send_signal(signal.SIGINT)
        assert program.stdout.readline().strip() == "1"
        assert busy_worker_exits()


def test_ctrl_c_stops_a_call_made_from_a_thread(tmp_path, busy_worker_exits):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor() as threads:
            threads.submit(r, "busy").result()
    """
    with running(code, tmp_path) as program:
        assert program.stdout.readline() == "busy\n"
        os.killpg(program.pid, signal.SIGINT)
        assert busy_worker_exits()
        assert program.wait(120) == -signal.SIGINT


def test_a_busy_worker_dies_with_its_parent_though_a_fork_lives_on(tmp_path, busy_worker_exits):
    code = """
        r("pid")
        if os.fork() == 0:
            time.sleep(600)
        r("busy")
    """
    with running(code, tmp_path) as program:
        assert program.stdout.readline() == "busy\n"
        program.kill()
        assert busy_worker_exits()


def test_a_forked_child_starts_its_own_worker_and_spares_the_parents(tmp_path):
    code = """
        before = r("pid")
        if os.fork() == 0:
            print(r("pid") != before)
            sys.exit()
        os.wait()
        print(r("pid") == before, "rpy2" in sys.modules)
    """
    with running(code, tmp_path) as program:
        assert program.communicate(timeout=300)[0] == "[ True]\n[ True] False\n"
