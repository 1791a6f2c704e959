"""The forecast to beat: the last value, carried forward."""

import numpy as np
import pandas as pd


def last_values(
    observed: pd.DataFrame, subject: np.ndarray, earlier: np.ndarray, later: np.ndarray
) -> pd.DataFrame:
    """One row per value observed in the ``later`` rows. ``earlier`` lists rows in time order.

    ``mean`` is NaN where the subject has no earlier value of that outcome.
    """
    last = (
        observed.iloc[earlier].groupby(subject[earlier]).last().reindex(subject[later]).to_numpy()
    )
    truth = observed.to_numpy()[later]
    visit, outcome = np.nonzero(~np.isnan(truth))
    forecast, truth = last[visit, outcome], truth[visit, outcome]
    return pd.DataFrame(
        {
            "row": later[visit],
            "outcome": observed.columns[outcome],
            "observed": truth,
            "mean": forecast,
            "median": forecast,
            "note": "",
            "crps": np.abs(forecast - truth),
        }
    )
