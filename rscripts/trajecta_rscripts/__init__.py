"""Short R scripts, each of which also runs from plain R, and the lock file for their packages."""

from pathlib import Path


def path(name: str) -> Path:
    """Return the path of a script, given its file name: ``path("restore.R")``."""
    return Path(__file__).with_name(name)


def lockfile() -> Path:
    """Return renv.lock, which is beside the scripts in a wheel and at the top of a checkout."""
    packaged = path("renv.lock")
    return packaged if packaged.exists() else packaged.parents[2] / "renv.lock"
