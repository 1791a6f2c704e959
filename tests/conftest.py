import os
from pathlib import Path

import pytest

from trajecta_bridge import package_version, status

# One folder of kernels, as in the container, so that its test need not compile them again.
os.environ.setdefault("NUMBA_CACHE_DIR", str(Path(__file__).parents[1] / ".numba_cache"))


def pytest_runtest_setup(item):
    r_marks = list(item.iter_markers("r"))
    needs_mixak = item.get_closest_marker("mixak") is not None
    if not r_marks and not needs_mixak:
        return
    if problem := status().problem:
        skip_unless_r_is_required(problem)
    for package in (name for mark in r_marks for name in mark.args):
        if package_version(package) is None:
            skip_unless_r_is_required(f"The R package {package} is not installed.")
    # mixAK is not on conda-forge, so even a run that requires R may lack it.
    if needs_mixak and package_version("mixAK") is None:
        pytest.skip("The R package mixAK is not installed. Run `trajecta install-r`.")


def skip_unless_r_is_required(reason):
    if os.environ.get("TRAJECTA_REQUIRE_R") == "1":
        pytest.fail(f"TRAJECTA_REQUIRE_R=1, but: {reason}", pytrace=False)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data that lies beside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip(f"The reference data folder {folder} is absent.")
    return folder
