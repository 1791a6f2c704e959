"""Whether an engine that runs in R can be used, and how to get it if not."""

from trajecta_bridge import package_version, status

GET_R = "To get R, mixAK and mice, run `make r` in trajecta's source folder and use .r-env/bin."


def r_package_problem(package: str) -> str | None:
    """Return None if the R package is usable, or else what is missing and how to install it."""
    if problem := status().problem:
        return f"{problem} {GET_R}"
    if package_version(package) is None:
        return (
            f"The R package {package} is not installed, or cannot be loaded. "
            "To install it, run `trajecta install-r`."
        )
    return None
