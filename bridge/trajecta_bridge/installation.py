"""Find out which R and which R packages are installed."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from trajecta_bridge.calls import call
from trajecta_bridge.errors import BridgeError, RError, WorkerError
from trajecta_bridge.worker import r_environment

SESSION_SCRIPT = Path(__file__).with_name("session.R")


@dataclass(frozen=True)
class RStatus:
    """R's version if it works, or else why it does not."""

    r_version: str | None
    problem: str | None


@cache
def status() -> RStatus:
    """Try to start R, once. Never raises."""
    if problem := _missing_part():
        return RStatus(None, problem)
    try:
        return RStatus(_ask("r_version"), None)
    except WorkerError as error:
        return RStatus(None, f"rpy2 could not start R; their versions may not match. {error}")
    except (BridgeError, OSError) as error:
        return RStatus(None, str(error))


def package_version(name: str) -> str | None:
    """Return an R package's version, or None if it cannot be loaded. Never raises."""
    if status().problem:
        return None
    try:
        return _ask("loaded_version", name=name)
    except (BridgeError, OSError):
        return None


def own_library() -> Path:
    """Return the per-user folder that workers search for R packages before any other."""
    return Path(_ask("own_library"))


def run_script(script: Path, *arguments: str | Path) -> None:
    """Run a script as the user would: in Rscript, with their profile, printing to the terminal."""
    rscript = Path(_ask("r_home"), "bin", "Rscript")
    if code := subprocess.call([rscript, script, *arguments], env=r_environment()):
        raise RError(f"{script.name} stopped with exit status {code}.")


def _missing_part() -> str | None:
    if os.name != "posix":
        return "R is supported on Linux and macOS only. On Windows, use WSL."
    if find_spec("rpy2") is None:
        return "The Python package rpy2 is not installed."
    home = os.environ.get("R_HOME")
    if home and not os.access(Path(home, "bin", "R"), os.X_OK):
        return f"R_HOME is {home!r}, where there is no R. Correct it or unset it."
    if not home and not shutil.which("R", path=r_environment()["PATH"]):
        return "R is not installed, or is not on the PATH."
    return None


def _ask(function: str, **arguments: str) -> str:
    return str(call(SESSION_SCRIPT, function, arguments).value[0])
