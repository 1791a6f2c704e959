"""Install the R packages that renv.lock pins."""

from pathlib import Path

import trajecta_rscripts
from trajecta.errors import EngineError
from trajecta.inference.engines import r_package_problem
from trajecta_bridge import BridgeError, own_library, run_script


def install_r_packages() -> Path:
    """Restore renv.lock into trajecta's own R library, and return that folder."""
    if problem := r_package_problem("renv"):
        raise EngineError(problem)
    try:
        library = own_library()
        run_script(trajecta_rscripts.path("restore.R"), trajecta_rscripts.lockfile(), library)
    except BridgeError as error:
        raise EngineError(
            f"The R packages were not installed: {error} R's output above says why. "
            "It needs a CRAN mirror, and C++ and Fortran compilers."
        ) from error
    return library
