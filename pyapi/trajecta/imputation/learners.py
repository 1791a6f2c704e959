"""The miceforest and scikit-learn engines, one variable at a time.

Neither library draws its model's parameters, so each model is fitted to a bootstrap sample.
Both are imported on first use.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from trajecta.imputation.arrays import Draw, Target
from trajecta.imputation.discrete import SLOPE_SD, draw_levels, draw_multinomial
from trajecta.imputation.linear import DONORS, draw_regression, factor_of, with_intercept
from trajecta.imputation.native import fit_native

_FOREST = {
    "num_iterations": 24,
    "min_data_in_leaf": 5,
    "feature_fraction_bynode": 0.8,  # any less, and with two terms half the splits are blind
    "num_threads": 1,
    "deterministic": True,
}
_JITTER = 1e-6  # breaks ties between donors
_POINT_MASS = 0.1  # a value this common, such as a score's floor, is lent as it is

Predict = Callable[[np.ndarray], np.ndarray]


def _with_one_gap(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Both libraries model only the columns that have gaps."""
    return np.vstack([np.column_stack([x.T, y]), np.r_[x[:, 0], np.nan]])


def _forest(x: np.ndarray, y: np.ndarray, seed: int) -> Predict:
    from miceforest import ImputationKernel

    table = pd.DataFrame(_with_one_gap(x, y)).add_prefix("v")
    kernel = ImputationKernel(table, mean_match_candidates=0, random_state=seed)
    kernel.mice(1, force_col_wise=True, **_FOREST)
    model = kernel.get_model(table.columns[-1], dataset=0)
    return lambda new: model.predict(new.T, num_threads=1)


def _correction(
    x: np.ndarray,
    residual: np.ndarray,
    bag: np.ndarray,
    held_out: np.ndarray,
    rng: np.random.Generator,
) -> Predict:
    """A forest alone flattens trends, so it models residuals, as far as that helps."""
    forest = _forest(x[:, bag], residual[bag], int(rng.integers(2**31)))
    guess = forest(x[:, held_out])
    guess -= guess.mean()
    weight = np.clip(guess @ residual[held_out] / (guess @ guess + _JITTER), 0, 1)
    return lambda new: weight * forest(new)


def _fit_levels(
    x: np.ndarray,
    y: np.ndarray,
    target: Target,
    bag: np.ndarray,
    held_out: np.ndarray,
    rng: np.random.Generator,
) -> Draw:
    """Levels come from corrected probabilities, since matching on those weakens their effects."""
    probabilities = draw_multinomial(x, y, target, rng)
    residuals = (y == np.arange(target.n_levels)[:, None]) - probabilities(x)
    corrections = [_correction(x, residual, bag, held_out, rng) for residual in residuals]

    def draw(new: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        p = np.maximum(probabilities(new) + [correct(new) for correct in corrections], _JITTER)
        return draw_levels((p / p.sum(axis=0))[:-1].cumsum(axis=0), rng)

    return draw


def fit_miceforest(x: np.ndarray, y: np.ndarray, target: Target, rng: np.random.Generator) -> Draw:
    """Match on a forest's predictions, with donors from outside its bootstrap sample.

    A forest nearly reproduces the values it was trained on, so those donors would bring no noise.
    """
    bag = rng.integers(len(y), size=len(y))
    donors = np.setdiff1d(np.arange(len(y)), bag)
    if target.method or len(donors) < DONORS:  # a derived column, or too few rows for a tree
        return fit_native(x, y, target, rng)
    if target.kind in ("binary", "nominal"):
        return _fit_levels(x, y, target, bag, donors, rng)
    (response,) = target.responses(y)
    line, _ = draw_regression(factor_of(x, response), len(x) + 1, len(y), rng)
    correct = _correction(x, response - line @ with_intercept(x), bag, donors, rng)
    support, place, counts = np.unique(y, return_inverse=True, return_counts=True)
    on_a_scale = (counts[place] < _POINT_MASS * len(y)) & (target.kind == "numeric")

    def predict(new: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.normal((line @ with_intercept(new) + correct(new))[:, None], _JITTER)

    tree = KDTree(predict(x[:, donors], rng))

    def draw(new: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        wanted = predict(new, rng)
        nearest = tree.query(wanted, k=DONORS)[1]
        chosen = nearest[np.arange(len(wanted)), rng.integers(DONORS, size=len(wanted))]
        # Donors are sparse in the tails, so each lends its residual in place of its value.
        shift = (wanted - tree.data[chosen])[:, 0] * on_a_scale[donors[chosen]]
        return support[np.searchsorted((support[1:] + support[:-1]) / 2, y[donors[chosen]] + shift)]

    return draw


def fit_sklearn(x: np.ndarray, y: np.ndarray, target: Target, rng: np.random.Generator) -> Draw:
    """IterativeImputer for numbers. It knows no levels, so those get a logistic regression."""
    from sklearn.linear_model import LogisticRegression

    try:
        from sklearn.impute import IterativeImputer
    except ImportError:  # before scikit-learn 1.10
        from sklearn.experimental.enable_iterative_imputer import IterativeImputer

    if target.method:  # a derived column
        return fit_native(x, y, target, rng)
    if target.kind != "numeric":
        weight = rng.standard_exponential(len(y))  # unlike resampling, this loses no rare level
        # The default penalty is a prior with SD 1, which wider terms weaken.
        model = LogisticRegression(solver="newton-cholesky").fit(SLOPE_SD * x.T, y, weight)
        return lambda new, rng: draw_levels(
            model.predict_proba(SLOPE_SD * new.T).T[:-1].cumsum(axis=0), rng
        )
    bag = rng.integers(len(y), size=len(y))
    imputer = IterativeImputer(
        sample_posterior=True, max_iter=1, skip_complete=True, random_state=rng.integers(2**31)
    ).fit(_with_one_gap(x[:, bag], y[bag]))
    return lambda new, _: imputer.transform(np.c_[new.T, np.full(new.shape[1], np.nan)])[:, -1]
