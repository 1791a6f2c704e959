import re
import sys

import pytest

from trajecta_bridge import WorkerError, package_version, status
from trajecta_bridge.pool import stop_idle_workers


@pytest.fixture(autouse=True)
def forget_r():
    stop_idle_workers()
    status.cache_clear()
    yield
    status.cache_clear()


@pytest.mark.r
def test_versions_are_reported():
    assert status().problem is None
    assert re.fullmatch(r"\d+\.\d+\.\d+", status().r_version)
    assert package_version("stats") == status().r_version
    assert package_version("noSuchPackage") is None
    assert package_version('"); quit(); ("') is None


def test_without_rpy2_no_process_is_started(monkeypatch):
    monkeypatch.setitem(sys.modules, "rpy2", None)
    monkeypatch.delattr("subprocess.Popen")
    assert status().r_version is None
    assert "rpy2 is not installed" in status().problem
    assert package_version("mice") is None


@pytest.mark.r
def test_a_wrong_r_home_is_named_and_harms_nobody(run_r, tmp_path, monkeypatch):
    monkeypatch.setenv("R_HOME", str(tmp_path))
    assert f"R_HOME is {str(tmp_path)!r}" in status().problem
    assert package_version("stats") is None
    with pytest.raises(WorkerError):
        run_r("1")


@pytest.mark.r
@pytest.mark.parametrize(
    ("on_import", "cause"),
    [
        ("raise ImportError('undefined symbol: R_getVar')", "R_getVar"),
        ("import os; os.kill(os.getpid(), 9)", "Killed"),
    ],
)
def test_an_rpy2_that_cannot_load_r_is_reported(tmp_path, monkeypatch, on_import, cause):
    (tmp_path / "rpy2.py").write_text(on_import)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert status().r_version is None
    assert cause in status().problem
