import numpy as np
import pytest

import trajecta as tj


def fit_separated(make_model, formula, visits, **settings):
    with pytest.warns(tj.SeparationWarning) as caught:
        model = make_model(formula, **settings).fit(visits)
    assert str(caught[0].message) in model.notes_
    assert model.converged_
    return model


def test_ordinary_data_shows_none(fitted):
    assert fitted.separation_ == {}


@pytest.mark.parametrize(("outcome", "family"), [("imbalance", "bernoulli"), ("falls", "poisson")])
def test_a_group_with_no_events(outcome, family, cohort, make_model):
    visits = cohort.assign(carrier=(cohort["id"] < 15) * 1)
    visits.loc[visits["carrier"] == 1, outcome] = 0
    formula = f"{outcome} ~ year + age + carrier + (1 | id)"
    model = fit_separated(make_model, formula, visits, families={outcome: family})
    assert model.separation_ == {outcome: ["carrier"]}
    lower, upper = model.summary().loc[f"{outcome}~carrier", ["lower", "upper"]]
    assert -12 < lower < upper < 0


def test_a_reference_category_with_no_events(cohort, make_model):
    visits = cohort.assign(site=np.array(["a", "b", "c"])[cohort["id"] % 3])
    visits.loc[visits["site"] == "a", "imbalance"] = 0
    model = fit_separated(make_model, "imbalance ~ year + site + (1 | id)", visits)
    assert model.separation_ == {"imbalance": ["site[b]", "site[c]"]}


def test_two_covariates_that_separate_only_together(cohort, make_model):
    visits = cohort.assign(y=(cohort["score"] + cohort["age"] > 80) * 1)
    model = fit_separated(make_model, "y ~ year + score + age + (1 | id)", visits)
    assert model.separation_["y"][:2] == ["score", "age"]


def test_a_diagnosis_that_is_never_reversed(cohort, make_model):
    visits = cohort.assign(diagnosed=cohort.groupby("id")["imbalance"].cummax())
    model = fit_separated(make_model, "diagnosed ~ age + year + (1 | id)", visits)
    assert model.separation_ == {"diagnosed": ["year"]}


def test_an_outcome_that_never_changes(cohort, make_model):
    model = fit_separated(make_model, "y ~ year + (1 | id)", cohort.assign(y=cohort["id"] % 2))
    assert "never changes within a subject" in model.notes_[0]


def test_an_outcome_that_changes_too_rarely_to_bound_its_sd(cohort, make_model):
    y = cohort["id"] % 2 ^ ((cohort["id"] < 3) & (cohort["visit"] == 2))
    model = fit_separated(make_model, "y ~ year + age + (1 | id)", cohort.assign(y=y))
    assert "changes within only 3 subject(s)" in model.notes_[0]
