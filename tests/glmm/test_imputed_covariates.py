import numpy as np
import pytest
from forecast_calibration import simulate_cohort

import trajecta as tj

FORMULA = "score ~ year + age + (1 + year | id)"


def test_pooled_draws_mix_the_separate_posteriors(cohort, make_model):
    visits = cohort.assign(age=cohort["age"].mask(cohort["id"] < 40))
    visits.loc[::7, "score"] = np.nan
    ages = np.random.default_rng(0).normal(65, 25, (3, 120))
    filled = [
        visits.assign(age=visits["age"].fillna(visits["id"].map(dict(enumerate(a))))) for a in ages
    ]
    # Imputed outcomes must be ignored.
    pooled = make_model(FORMULA).fit_imputed(
        visits, [table.fillna({"score": 99}) for table in filled]
    )
    separate = [make_model(FORMULA).fit(table).summary() for table in filled]
    means, sds = (np.array([summary[name] for summary in separate]) for name in ("mean", "sd"))
    summary = pooled.summary()
    assert pooled.converged_
    assert pooled.draws_["score~age"].shape[0] == 12
    assert (np.abs(summary["mean"] - means.mean(axis=0)) < 0.12 * summary["sd"]).all()
    np.testing.assert_allclose(
        summary["sd"] ** 2, (sds**2).mean(axis=0) + means.var(axis=0), rtol=0.15
    )


def test_imputation_removes_the_bias_of_dropping_rows(make_model):
    rng = np.random.default_rng(1)
    whole = simulate_cohort(400, rng)[["id", "year", "age", "score"]]
    whole["score"] += 0.4 * whole["age"]
    level = whole.groupby("id")["score"].transform("mean")
    visits = whole.assign(
        age=whole["age"].mask(level + rng.normal(0, 2, 400)[whole["id"]] > level.median())
    )
    imputer = tj.MultipleImputer(
        engine="native", n_imputations=5, subject="id", methods={"age": "norm"}, random_state=0
    )
    model = make_model(FORMULA).fit_imputed(visits, imputer.fit(visits).completed_)
    pooled = model.summary().loc["score~age"]
    with pytest.warns(tj.TrajectaWarning, match="left out"):
        dropped = make_model(FORMULA).fit(visits).summary().loc["score~age"]
    assert dropped["upper"] < 0.5
    assert abs(pooled["mean"] - 0.5) < 3 * pooled["sd"]
    assert len(model.forecast(whole[:2], [5])) == 1


def test_tables_from_other_data_are_refused(cohort, make_model):
    model = make_model(FORMULA)
    for completed, message in [
        (cohort, "at least two"),
        ([cohort, cohort[::-1]], "in their order"),
        ([cohort, cohort.assign(age=1.0)], "'age'.*table 1 changes"),
    ]:
        with pytest.raises(tj.DataError, match=message):
            model.fit_imputed(cohort, completed)
