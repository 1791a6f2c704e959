"""Tables of scores, from forecasts that hold ``model``, ``outcome`` and ``observed``."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, fields

import pandas as pd

from trajecta import scoring
from trajecta.errors import DataError

_SCORES = ["n", "rmse", "absolute_bias", "coverage", "crps", "auc", "brier"]


def score_forecasts(
    forecasts: pd.DataFrame, outcomes: Sequence[str], binary: Sequence[str]
) -> pd.DataFrame:
    rows = []
    for outcome in outcomes:
        for model, part in forecasts[forecasts["outcome"] == outcome].groupby("model", sort=False):
            observed, mean = part["observed"], part["mean"]
            row = {
                "outcome": outcome,
                "model": model,
                "n": len(part),
                "rmse": scoring.rmse(observed, mean),
                "absolute_bias": scoring.absolute_bias(observed, mean),
                "crps": part["crps"].mean(),
            }
            if outcome in binary:
                row["brier"] = scoring.brier_score(observed, mean)
                with suppress(DataError):  # too few events to define it
                    row["auc"] = scoring.roc_auc(observed, mean).estimate
            elif part["lower"].notna().all():
                row["coverage"] = scoring.coverage(observed, part["lower"], part["upper"])
            rows.append(row)
    return pd.DataFrame(rows).set_index(["outcome", "model"]).reindex(columns=_SCORES)


def compare_aucs(forecasts: pd.DataFrame, subject: str, binary: Sequence[str]) -> pd.DataFrame:
    """DeLong's test of the first model (a) against each other one (b), clustered by subject."""
    rows = []
    for outcome in binary:
        by_model = forecasts[forecasts["outcome"] == outcome].groupby("model", sort=False)
        parts = [part.reset_index(drop=True) for _, part in by_model]
        for other in parts[1:]:
            row = {"outcome": outcome, "against": other["model"][0]}
            with suppress(DataError):
                row |= asdict(
                    scoring.delong_test(
                        other["observed"], parts[0]["mean"], other["mean"], subject=other[subject]
                    )
                )
            rows.append(row)
    columns = ["outcome", "against", *(field.name for field in fields(scoring.AucComparison))]
    return pd.DataFrame(rows, columns=columns).set_index(["outcome", "against"])
