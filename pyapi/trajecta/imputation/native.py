"""The native engine's methods, under mice's names."""

import numpy as np

from trajecta.imputation.arrays import DEFAULT_METHODS, Draw, Fit, Target
from trajecta.imputation.discrete import fit_multinomial, fit_ordered
from trajecta.imputation.linear import fit_norm, fit_pmm

METHODS: dict[str, Fit] = {
    "pmm": fit_pmm,
    "norm": fit_norm,
    "logreg": fit_multinomial,
    "polyreg": fit_multinomial,
    "polr": fit_ordered,
}


def fit_native(x: np.ndarray, y: np.ndarray, target: Target, rng: np.random.Generator) -> Draw:
    """A method that only mice has gives way to the default, for starting values."""
    method = target.chained_method
    return METHODS[method if method in METHODS else DEFAULT_METHODS[target.kind]](x, y, target, rng)
