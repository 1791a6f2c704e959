"""The shared numerics, against brute force and closed forms."""

import numpy as np
import pandas as pd
import pytest
import timeline_cohorts as cohorts
from scipy import stats
from scipy.special import logsumexp

import trajecta as tj
from trajecta.timelines.course import Course
from trajecta.timelines.course_family import CourseFamily
from trajecta.timelines.joint_mixed import JointFamily
from trajecta.timelines.marginal import Family, Free, Point
from trajecta.timelines.optimiser import find_summit, maximise
from trajecta.timelines.quadrature import exact_rule, normal_rule
from trajecta.timelines.sampler import _Chain, sample
from trajecta.timelines.score_family import ScoreFamily
from trajecta.timelines.splines import SplineCourse, SplineFamily
from trajecta.timelines.target import Target

UNSTATED = np.zeros(3, bool)
FAMILIES = {
    "course map": lambda panel: CourseFamily(panel, UNSTATED, True, 1),
    "linear mixture": lambda panel: CourseFamily(panel, UNSTATED, False, 1, 2),
    "score": lambda panel: ScoreFamily(panel, UNSTATED, False),
    "Bayesian score": lambda panel: ScoreFamily(panel, UNSTATED, True),
    "splines": lambda panel: SplineFamily(panel, 5),
    "joint": lambda panel: JointFamily(panel, True),
}


@pytest.fixture(scope="module")
def panel():
    model = tj.CourseMap(cohorts.OUTCOMES, time="age", covariates=["carrier"])
    return model.check(tj.datasets.simulate_dementia(15, random_state=5)).panel


def somewhere(family):
    return family.start + 0.1 * np.random.default_rng(0).standard_normal(family.start.size)


@pytest.mark.parametrize("name", FAMILIES)
def test_gradients_match_differences(name, panel):
    family = FAMILIES[name](panel)
    family.order = 4
    for vector in (family.start, somewhere(family)):
        point, steps = family.evaluate(vector), 1e-4 * np.eye(vector.size)
        values = [
            [family.evaluate(vector + s, point).value for s in way] for way in (steps, -steps)
        ]
        assert point.gradient == pytest.approx(
            -np.diff(values, axis=0)[0] / 2e-4, abs=0.1, rel=0.01
        )


@pytest.mark.parametrize("name", ["course map", "linear mixture", "score", "Bayesian score"])
def test_quadrature_matches_averaging_over_the_prior(name, panel):
    family = FAMILIES[name](panel)
    parameters = family.parameters(somewhere(family))
    parameters["noise"] *= 6  # so that draws from the prior are enough
    course, few = family.course(parameters), panel.take(np.arange(4))
    sobol = stats.qmc.MultivariateNormalQMC(np.zeros(course.n_effects), seed=0).random(2**14).T
    parts = []
    for share, centre, covariance in zip(
        course.log_shares, course.centres(few), course.covariance, strict=True
    ):
        expected = course.expected(few, centre[:, :, None] + np.linalg.cholesky(covariance) @ sobol)
        densities = [
            stats.multivariate_normal(y[seen], course.noise[seen][:, seen]).logpdf(mean[seen].T)
            for y, seen, mean in zip(few.values, few.seen, expected, strict=True)
        ]
        parts.append(share + logsumexp(few.totals(np.array(densities)), axis=1) - np.log(2**14))
    truth = logsumexp(parts, axis=0)
    assert course.log_likelihood(few) == pytest.approx(truth, abs=0.02)
    scattered = course.posterior(few, normal_rule(course.n_effects, 256, heavy_tails=True))
    assert scattered.log_likelihood == pytest.approx(truth, abs=0.05)


def test_the_joint_likelihood_is_a_multivariate_normal(panel):
    family = JointFamily(panel, correlated=True)
    course = family.course(family.parameters(somewhere(family)))
    for subject, found in enumerate(course.log_likelihood(panel)):
        own = panel.take(np.array([subject]))
        columns = course.expected(own, np.eye(6, 7, 1)[None])[own.seen]
        mean, design = columns[:, 0], columns[:, 1:] - columns[:, :1]
        noise = np.diag((own.seen * np.diag(course.noise))[own.seen])
        normal = stats.multivariate_normal(mean, design @ course.covariance[0] @ design.T + noise)
        assert found == pytest.approx(normal.logpdf(own.values[own.seen]))


def test_the_joint_models_random_effect_sds_are_half_cauchy(panel):
    family = JointFamily(panel, correlated=False)
    vectors = np.tile(family.start, (2000, 1))
    vectors[:, -1] = free = np.linspace(-0.5, 8, len(vectors))
    sd = np.sqrt(family.build(family.split(vectors))["covariance"][:, 0, -1, -1])
    density = np.exp(family.log_prior(vectors)) / np.gradient(sd, free)
    ratio = (density / stats.halfcauchy(scale=2.5).pdf(sd))[1:-1]
    assert ratio == pytest.approx(ratio[-1], rel=0.01, abs=0)


def test_the_joint_model_converges_where_an_sd_may_be_zero(shared):
    visits = pd.read_csv(shared / "data/paquid.csv").query("ID % 5 < 2")
    model = tj.LatentTimeMixedModel(["MMSE", "BVRT", "IST"], subject="ID", time="age")
    assert model.set_params(random_state=1).fit(visits).converged_
    assert model.summary().loc["sd(MMSE~Intercept)", "lower"] < 0.2


def test_integrating_out_the_lines_agrees_with_quadrature_over_all_effects(panel):
    family = SplineFamily(panel, 5)
    course, rule = SplineCourse(family.parameters(somewhere(family))), normal_rule(7, 2048, True)
    short, long = course.posterior(panel, rule), Course.posterior(course, panel, rule)
    assert course.log_likelihood(panel) == pytest.approx(long.log_likelihood, abs=0.05)
    for power in (1, 2):
        moments = [np.einsum("ndq,nq->nd", p.effects**power, p.weights) for p in (short, long)]
        assert (np.abs(moments[0] - moments[1]) < 0.1 * moments[1].std(axis=0) + 2e-3).all()


@pytest.mark.parametrize("size", [1, 2, 3, 4, 6])
@pytest.mark.parametrize("order", [1, 2])
def test_rules_have_a_normals_fourth_moments(size, order):
    rule = exact_rule(size, order)
    weights = np.exp(rule.log_weights - (rule.points**2).sum(axis=0) / 2)
    along = np.arange(1, size + 1) @ rule.points / np.linalg.norm(np.arange(1, size + 1))
    assert [weights @ along**power for power in range(6)] == pytest.approx([1, 0, 1, 0, 3, 0])


def test_standard_errors_of_a_straight_course_match_the_bootstrap():
    model = tj.CourseMap(cohorts.OUTCOMES, time="age", curve="linear", n_sources=0)
    panel, rng = model.check(cohorts.linear_course(150, 6).visits).panel, np.random.default_rng(0)

    def fit(panel):
        return maximise(CourseFamily(panel, UNSTATED, False, 0), rng, 100, False)

    again = [fit(panel.take(rng.integers(0, 150, 150))).estimate["table"][:, 3] for _ in range(40)]
    stated = fit(panel).draws["table"][:, :, 3].std(axis=0)
    assert stated == pytest.approx(np.std(again, axis=0), rel=0.3)


class LogGamma(Family):
    """A skewed density with no subjects in it."""

    shapes_of = np.array([2.0, 5.0, 30.0])

    def build(self, free):
        return free

    def course(self, parameters):
        raise AssertionError

    def evaluate(self, vector, near=None):
        value = float((self.shapes_of * vector - np.exp(vector)).sum())
        return Point(vector, value, value, self.shapes_of - np.exp(vector), np.zeros((1, 3)), [])


def test_the_sampler_finds_a_skewed_posterior(panel):
    family, settings = LogGamma(panel, {"x": Free(np.ones(3), 10.0)}), tj.Sampling(min_ess=3000)
    fit = sample(
        family, lambda d: dict(enumerate(d["x"].T)), settings, np.random.default_rng(1), False
    )
    assert fit.converged
    for shape, draws in zip(family.shapes_of, fit.draws["x"].T, strict=True):
        assert stats.kstest(np.exp(draws), stats.gamma(shape).cdf).statistic < 0.03


def test_the_corrected_coarse_density_follows_a_fine_quadrature():
    model, simulate = cohorts.MODELS["Bayesian score"]
    family = ScoreFamily(model.check(simulate(300, 7).visits).panel, UNSTATED, bayesian=True)
    target = Target(family, find_summit(family, 200, False))
    positions = np.random.default_rng(0).standard_normal((12, target.size))
    assert family.order == 1
    coarse = np.array([target(position)[0] for position in positions])
    family.order = 5
    fine = np.array([family.evaluate(vector).value for vector in target.vectors(positions)])
    assert (coarse - fine).std() < 0.05 * fine.std()


def test_a_move_to_where_the_force_is_undefined_is_rejected():
    class Cliff:
        size, exact = 1, True

        def __call__(self, position):
            return -(position @ position) / 2, np.where(position > 1, np.nan, 0.0)

        def vectors(self, positions):
            return positions

    chain = _Chain(Cliff(), np.random.default_rng(0))
    draws = chain.run(300, 1, lambda _: None)
    assert draws.max() <= 1 and draws.std() > 0.5
