"""What can be checked of the image without building it."""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
DOCKERFILE = (ROOT / "Dockerfile").read_text()

# Prints, for each cached kernel, how often it was loaded and how often compiled.
WARM_UP = """
import gc, json
from numba.core.dispatcher import Dispatcher
from trajecta.batch.warm_up import compile_kernels

compile_kernels()
print(json.dumps({
    f"{k.py_func.__module__}.{k.py_func.__qualname__}":
        [k.stats.cache_hits.total(), k.stats.cache_misses.total()]
    for k in gc.get_objects()
    if issubclass(type(k), Dispatcher)
    and k.stats.cache_path and k.py_func.__module__.startswith("trajecta")
}))
"""


def warm_up(**environment):
    done = subprocess.run(
        [sys.executable, "-c", WARM_UP], env=os.environ | environment, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


def test_the_image_runs_trajecta_as_an_ordinary_user():
    assert re.findall(r"^ENTRYPOINT (.*)", DOCKERFILE, re.M) == ['["trajecta"]']
    assert int(re.findall(r"^USER (.*)", DOCKERFILE, re.M)[-1]) > 0


def test_the_build_is_given_what_the_wheel_needs_and_no_data():
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    given = {line[1:] for line in lines if line.startswith("!")}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = [project["project"]["readme"], *project["project"]["license-files"]]
    needed += [*wheel["packages"], *wheel["force-include"]]
    settings = {"pyproject.toml", "constraints.txt", "environment.yml"}
    assert "*" in lines
    assert given == {Path(path).parts[0] for path in needed} | settings


@pytest.mark.skipif(os.environ.get("NUMBA_DISABLE_JIT") == "1", reason="nothing is compiled")
def test_warming_up_leaves_nothing_to_compile_or_write():
    def files():
        folder = Path(os.environ["NUMBA_CACHE_DIR"])
        return {path: path.stat().st_mtime_ns for path in folder.rglob("*.nb?")}

    kernels = warm_up()
    # A kernel that only others call comes inside them, when they are loaded from the cache.
    idle = {name for name, counts in kernels.items() if not sum(counts)}
    cached = {path.name.partition("-")[0] for path in files()}
    assert {".".join(name.split(".")[-2:]) for name in idle} <= cached
    package = ROOT / "pyapi"
    modules = {
        ".".join(path.relative_to(package).with_suffix("").parts)
        for path in package.rglob("*.py")
        if re.search(r"njit\(\s*cache=True|^@entry", path.read_text(encoding="utf-8"), re.M)
    }
    assert {name.rpartition(".")[0] for name in kernels} == modules - {
        "trajecta.inference.compiled.options"
    }

    before, [locator] = files(), re.findall(r"NUMBA_CACHE_LOCATOR_CLASSES=(\S+)", DOCKERFILE)
    again = warm_up(NUMBA_CACHE_LOCATOR_CLASSES=locator)
    assert not [name for name, (_, compiled) in again.items() if compiled]
    assert files() == before
