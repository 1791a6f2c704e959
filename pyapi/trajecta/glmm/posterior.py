"""An engine's draws as labelled parameters on the user's scale."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag

from trajecta.glmm.arrays import Draws, spans
from trajecta.glmm.scaling import Scaling
from trajecta.glmm.specification import Outcome


def label_draws(
    draws: Draws, outcomes: Sequence[Outcome], scalings: Sequence[Scaling], correlated: bool
) -> dict[str, np.ndarray]:
    labelled: dict[str, np.ndarray] = {}
    places = spans([len(outcome.labels) for outcome in outcomes])
    for k, (outcome, scaling) in enumerate(zip(outcomes, scalings, strict=True)):
        coefficients = scaling.coefficients(draws.coefficients[..., places[k]])
        for a, label in enumerate(outcome.labels[: outcome.design.n_fixed]):
            labelled[label] = coefficients[..., a]
        if outcome.family.name == "gaussian":
            labelled[f"sigma({outcome.name})"] = draws.sigma[..., k] * scaling.y_scale

    to_user = block_diag(
        *(
            scaling.to_user[np.ix_(outcome.design.random, outcome.design.random)]
            for outcome, scaling in zip(outcomes, scalings, strict=True)
        )
    )
    covariance = to_user @ draws.covariance @ to_user.T
    sd = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))
    effects = [(o.name, o.labels[a]) for o in outcomes for a in o.design.random]
    for r, (name, label) in enumerate(effects):
        labelled[f"sd({label})"] = sd[..., r]
        for c, (other_name, other) in enumerate(effects):
            if c > r and (correlated or other_name == name):
                labelled[f"cor({label},{other})"] = covariance[..., r, c] / sd[..., r] / sd[..., c]
    return labelled
