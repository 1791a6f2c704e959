"""Engines' versions, and how to get one that runs in R if it is missing."""

from importlib.metadata import version

from trajecta_bridge import package_version, status

GET_R = "To get R, mixAK and mice, run `make r` in trajecta's source folder and use .r-env/bin."


def r_package_problem(package: str) -> str | None:
    """Return None if the R package is usable, or else what is missing and how to install it."""
    if problem := status().problem:
        return f"{problem} {GET_R}"
    if package_version(package) is None:
        # install-r runs on renv, so it cannot install that one.
        remedy = 'install.packages("renv") in R' if package == "renv" else "`trajecta install-r`"
        return f"The R package {package} is missing or cannot be loaded. Run {remedy} to get it."
    return None


def native_version() -> str:
    return f"trajecta {version('trajecta')}"


def r_engine_version(package: str) -> str:
    return f"{package} {package_version(package)}, R {status().r_version}"
