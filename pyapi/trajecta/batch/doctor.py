"""Say which engines work, and how to get the others."""

from importlib.metadata import version

from trajecta.inference.r_engines import r_package_problem
from trajecta_bridge import package_version, status


def engine_report() -> str:
    """Return one line for each engine."""
    states = {"native": _native_state(), "mixak": _r_state("mixAK"), "mice": _r_state("mice")}
    return "\n".join(f"{engine:8}{state}" for engine, state in states.items())


def _native_state() -> str:
    try:
        import numba
    except (ImportError, OSError) as error:
        return f"missing  numba does not load ({error}). Run `pip install --upgrade numba`."
    return f"works    trajecta {version('trajecta')}, numba {numba.__version__}"


def _r_state(package: str) -> str:
    if problem := r_package_problem(package):
        return f"missing  {problem}"
    return f"works    {package} {package_version(package)}, R {status().r_version}"
