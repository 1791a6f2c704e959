"""Model and forecast disease progression from patient visits."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from trajecta.errors import (
    ConvergenceWarning,
    DataError,
    EngineError,
    SeparationWarning,
    SettingError,
    TrajectaError,
    TrajectaWarning,
)

if TYPE_CHECKING:
    from trajecta import datasets, plots, scoring
    from trajecta.evaluation.cross_validation import cross_validate
    from trajecta.glmm.mixak_defaults import MixakDefaults
    from trajecta.glmm.model import MultivariateGLMM
    from trajecta.glmm.priors import Priors
    from trajecta.inference.mcmc import Sampling

# Loaded on first use, so that importing trajecta does not import pandas, numba or matplotlib.
_MODULE_OF = {
    "MixakDefaults": "glmm.mixak_defaults",
    "MultivariateGLMM": "glmm.model",
    "Priors": "glmm.priors",
    "Sampling": "inference.mcmc",
    "cross_validate": "evaluation.cross_validation",
}

__all__ = [
    "ConvergenceWarning",
    "DataError",
    "EngineError",
    "MixakDefaults",
    "MultivariateGLMM",
    "Priors",
    "Sampling",
    "SeparationWarning",
    "SettingError",
    "TrajectaError",
    "TrajectaWarning",
    "cross_validate",
    "datasets",
    "plots",
    "scoring",
]


def __getattr__(name: str) -> Any:
    if name in _MODULE_OF:
        return getattr(import_module(f"trajecta.{_MODULE_OF[name]}"), name)
    if name in __all__:
        return import_module(f"trajecta.{name}")
    raise AttributeError(f"module 'trajecta' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
