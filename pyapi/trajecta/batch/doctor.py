"""Say which engines work, and how to get the others."""

from trajecta.inference.engines import native_version, r_engine_version, r_package_problem


def engine_report() -> str:
    """Return one line for each engine."""
    states = {"native": _native_state(), "mixak": _r_state("mixAK"), "mice": _r_state("mice")}
    return "\n".join(f"{engine:8}{state}" for engine, state in states.items())


def _native_state() -> str:
    try:
        import numba
    except (ImportError, OSError) as error:
        return f"missing  numba does not load ({error}). Run `pip install --upgrade numba`."
    return f"works    {native_version()}, numba {numba.__version__}"


def _r_state(package: str) -> str:
    if problem := r_package_problem(package):
        return f"missing  {problem}"
    return f"works    {r_engine_version(package)}"
