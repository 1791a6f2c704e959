from dataclasses import astuple

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from trajecta.scoring import delong_test, roc_auc


def clustered_visits(rng, n_subjects):
    """Visits whose labels, and whose two equally good scores, all depend on the subject."""
    subject = np.repeat(np.arange(n_subjects), rng.integers(1, 9, n_subjects))
    risk, *offsets = rng.normal(size=(3, n_subjects))[:, subject]
    observed = 2 * risk + rng.normal(size=len(subject)) > 0.5
    a, b = observed + 0.8 * np.array(offsets) + 0.6 * rng.normal(size=(2, len(subject)))
    return observed, a, b, subject


def test_estimate_agrees_with_scikit_learn_on_a_large_tied_sample():
    rng = np.random.default_rng(0)
    observed = rng.integers(0, 2, 200_000)
    score = rng.poisson(2 + observed)
    assert roc_auc(observed, score).estimate == pytest.approx(roc_auc_score(observed, score))


def test_one_row_per_subject_gives_delong():
    observed, a, b, _ = clustered_visits(np.random.default_rng(0), 20)
    ids = [f"P{-row}" for row in range(len(observed))]
    assert roc_auc(observed, a, subject=ids) == roc_auc(observed, a)
    assert delong_test(observed, a, b, subject=ids) == delong_test(observed, a, b)


def test_repeating_a_subjects_visit_adds_no_information():
    observed, a, _, _ = clustered_visits(np.random.default_rng(0), 20)
    rows = np.tile(np.arange(len(observed)), 5)
    repeated = roc_auc(observed[rows], a[rows], subject=rows)
    assert astuple(repeated) == pytest.approx(astuple(roc_auc(observed, a)))


def test_clustered_sd_agrees_with_a_cluster_bootstrap():
    rng = np.random.default_rng(0)
    observed, a, _, subject = clustered_visits(rng, 150)
    # A term shared by all of a subject's visits makes the two classes' components covary.
    a = (a + rng.normal(size=150)[subject]).round()
    pairs = (1 + np.sign(a[observed, None] - a[~observed])) / 2
    weights = rng.multinomial(150, np.full(150, 1 / 150), 4000)[:, subject]
    cases, controls = weights[:, observed], weights[:, ~observed]
    areas = (cases @ pairs * controls).sum(axis=1) / (cases.sum(axis=1) * controls.sum(axis=1))
    # The bootstrap's own relative error is 1.1%.
    assert roc_auc(observed, a, subject=subject).sd == pytest.approx(areas.std(), rel=0.05)


def test_clustered_intervals_and_tests_keep_their_level_where_plain_ones_do_not():
    rng = np.random.default_rng(0)
    truth = stats.norm.cdf(1 / np.sqrt(2))
    missed, rejected = np.zeros((2, 600, 2), dtype=bool)
    for run in range(600):
        observed, a, b, subject = clustered_visits(rng, 150)
        for k, ids in enumerate([subject, None]):
            auc = roc_auc(observed, a, subject=ids)
            missed[run, k] = not auc.lower <= truth <= auc.upper
            rejected[run, k] = delong_test(observed, a, b, subject=ids).p_value < 0.05
    for clustered, plain in (missed.mean(axis=0), rejected.mean(axis=0)):
        assert clustered == pytest.approx(0.05, abs=0.027)  # three binomial standard errors
        assert plain > 0.1


def test_row_order_and_id_type_do_not_matter():
    rng = np.random.default_rng(0)
    observed, a, b, subject = clustered_visits(rng, 30)
    rows = rng.permutation(len(observed))
    shuffled = delong_test(observed[rows], a[rows], b[rows], subject=subject[rows].astype(str))
    assert astuple(shuffled) == pytest.approx(astuple(delong_test(observed, a, b, subject=subject)))


@pytest.mark.filterwarnings("error")
def test_scores_that_rank_alike_do_not_differ():
    observed, a, _, subject = clustered_visits(np.random.default_rng(0), 20)
    for b in (a, np.exp(a)):
        for ids in (None, subject):
            test = delong_test(observed, a, b, subject=ids)
            assert (test.difference, test.sd, test.z, test.p_value) == (0, 0, 0, 1)


@pytest.mark.filterwarnings("error")
def test_perfect_and_constant_scores_have_no_variance():
    observed, perfect, constant = [0, 0, 1, 1], [-np.inf, 2, 3, np.inf], [5, 5, 5, 5]
    assert astuple(roc_auc(observed, perfect)) == (1, 0, 1, 1)
    assert astuple(roc_auc(observed, constant)) == (0.5, 0, 0.5, 0.5)
    assert astuple(delong_test(observed, constant, perfect)) == (0.5, 1, -0.5, 0, -np.inf, 0)
