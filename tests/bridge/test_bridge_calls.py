import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from joblib import Parallel, delayed

from trajecta_bridge import BridgeError, RError, WorkerError, call
from trajecta_bridge.pool import stop_idle_workers

pytestmark = pytest.mark.r

PRINT_THEN_WAIT = "cat(Sys.getpid()); Sys.sleep(600)"


@pytest.fixture
def worker_pid(run_r):
    return lambda: run_r("Sys.getpid()").value.item()


@pytest.fixture
def new_worker():
    """Make the test start its own worker, and keep that worker from later tests."""
    stop_idle_workers()
    yield
    stop_idle_workers()


def assert_gone(pid):
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_an_r_error_leaves_the_worker_in_use(run_r, worker_pid):
    before = worker_pid()
    with pytest.raises(RError, match=r"^no good: é$"):
        run_r('stop("no good: é")')
    with pytest.raises(RError, match="unexpected"):
        run_r("1 +* 2")
    with pytest.raises(RError, match="cannot open"):
        call(Path("absent.R"), "f", {})
    assert worker_pid() == before


def test_each_call_gets_a_fresh_environment(tmp_path):
    script = tmp_path / "it's a counter é.R"
    script.write_text("n <- if (exists('n')) n else 0\nf <- function() n <<- n + 1\n")
    assert [call(script, "f", {}).value.item() for _ in range(2)] == [1, 1]


def test_warnings_are_returned_with_the_value(run_r):
    reply = run_r('warning("one"); warning("two"); 3')
    assert (reply.value.item(), reply.warnings) == (3, ["one", "two"])
    assert run_r("1").warnings == []


def test_output_goes_to_the_callback_and_nowhere_else(run_r, new_worker, capfd):
    printed = []
    run_r('cat("é\\n"); message("b")', on_output=printed.append)
    run_r('cat("unheard"); message("unheard")')
    assert "".join(printed) == "é\nb\n"
    assert capfd.readouterr() == ("", "")


def test_stray_use_of_the_standard_streams_is_harmless(run_r):
    assert run_r('system("seq 100000; seq 100000 >&2; cat"); 7').value.item() == 7


@pytest.mark.parametrize("exception", [ValueError, KeyboardInterrupt])
def test_a_callback_that_raises_kills_the_worker(run_r, worker_pid, exception):
    def refuse(text):
        raise exception(text)

    before = worker_pid()
    with pytest.raises(exception, match=str(before)):
        run_r(PRINT_THEN_WAIT, on_output=refuse)
    assert_gone(before)
    assert worker_pid() != before


def test_output_streams_from_inside_compiled_code(run_r):
    def refuse(text):
        raise InterruptedError(text)

    # The sampler of optim reports from C, and would not return for hours.
    endless = 'optim(0, abs, method = "SANN", control = list(maxit = 2e9, trace = 1))'
    with pytest.raises(InterruptedError, match="sann"):
        run_r(endless, on_output=refuse)


def test_a_worker_killed_during_a_call_raises_and_the_next_call_works(run_r):
    with pytest.raises(WorkerError, match="Killed"):
        run_r(PRINT_THEN_WAIT, on_output=lambda pid: os.kill(int(pid), signal.SIGKILL))
    assert run_r("1").value.item() == 1


def test_quitting_r_raises(run_r):
    with pytest.raises(WorkerError, match="stopped"):
        run_r("quit()")


def test_a_worker_that_died_while_idle_is_replaced(run_r, worker_pid):
    before, scratch = worker_pid(), Path(run_r("tempdir()").value.item())
    os.kill(before, signal.SIGKILL)
    assert worker_pid() != before
    assert not scratch.exists()


def test_a_silent_worker_is_killed_as_hung(run_r, worker_pid, monkeypatch):
    before = worker_pid()
    monkeypatch.setenv("TRAJECTA_R_TIMEOUT", "0.2")
    with pytest.raises(WorkerError, match="TRAJECTA_R_TIMEOUT"):
        run_r("repeat {}")
    assert_gone(before)
    monkeypatch.setenv("TRAJECTA_R_TIMEOUT", "inf")
    assert worker_pid() != before


@pytest.mark.parametrize("setting", ["soon", "0", "nan"])
def test_a_bad_timeout_is_named(run_r, monkeypatch, setting):
    monkeypatch.setenv("TRAJECTA_R_TIMEOUT", setting)
    with pytest.raises(BridgeError, match="positive number of seconds"):
        run_r("1")


def test_threads_run_at_once_in_workers_of_their_own(run_r):
    both_running = threading.Barrier(2, timeout=300)

    def job(x):
        body = 'cat("running"); c(x, Sys.getpid())'
        return run_r(body, on_output=lambda _: both_running.wait(), x=x).value

    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(job, [1, 2])
    assert (first[0], second[0]) == (1, 2)
    assert first[1] != second[1]


def test_joblib_workers_can_call_r(tmp_path):
    script = tmp_path / "square.R"
    script.write_text("f <- function(x) x^2\n")
    replies = Parallel(n_jobs=2)(delayed(call)(script, "f", {"x": x}) for x in range(4))
    assert [reply.value.item() for reply in replies] == [0, 1, 4, 9]


def test_the_users_folder_profile_and_locale_change_nothing(
    run_r, new_worker, tmp_path, monkeypatch
):
    run_r("saved <- 1; save(saved, file = path)", path=str(tmp_path / ".RData"))
    stop_idle_workers()
    (tmp_path / ".Rprofile").write_text('cat("Hello"); options(digits = 3)\n')
    (tmp_path / "numpy.py").write_text("raise SystemExit\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LC_ALL", "C")
    body = 'list(exists("saved"), getOption("digits"), nchar(x), paste(x, "é"))'
    assert run_r(body, x="病").value == [False, 7, 1, "病 é"]
