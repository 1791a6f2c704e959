"""SubLign's subtypes as a mixture of mixed models: their sizes, curves and uncertainty."""

import numpy as np
from scipy.linalg import block_diag

from trajecta.timelines.course import Parameters, diagonal
from trajecta.timelines.modes import find_modes
from trajecta.timelines.panel import Panel
from trajecta.timelines.quadrature import Posterior, normal_rule
from trajecta.timelines.sublign_course import END_SD, DelayedCourse

_MOST_STEPS = 40
_LOG_LONGEST_SD = 0.5  # where the data are silent on the range of the delays
_LEVEL = 1e-3  # the gain per subject and step, in log-likelihood, that counts as none


def moments(curves: np.ndarray, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """A subtype's centre and covariance, from (draw, coefficient)."""
    mean = np.average(curves, 0, weights)
    spread = np.cov(curves.T, aweights=weights, ddof=0) + 1e-6 * np.eye(mean.size)
    return np.append(0, mean), block_diag(1, spread)


def soften(course: DelayedCourse, panel: Panel) -> tuple[Parameters, np.ndarray]:
    """EM steps from the clusters, which cut a small subtype too wide and ignore doubtful members.

    Returns the parameters, and the subjects' chances of each subtype.
    """
    rule = normal_rule(course.n_effects, 32)
    posterior = course.posterior(panel, rule)
    for _ in range(_MOST_STEPS):
        before = posterior.log_likelihood.mean()
        course = DelayedCourse(course.parameters | _step(course, panel, posterior), course.sigmoid)
        posterior = course.posterior(panel, rule, posterior.modes)
        if posterior.log_likelihood.mean() < before + _LEVEL:
            break
    return course.parameters, posterior.memberships


def _step(course: DelayedCourse, panel: Panel, posterior: Posterior) -> Parameters:
    effects = np.split(posterior.effects[:, 1:], course.n_subtypes, axis=2)
    weights = np.split(posterior.weights, course.n_subtypes, axis=1)
    centres, covariances = zip(
        *(
            moments(own.mT.reshape(weight.size, -1), weight.ravel())
            for own, weight in zip(effects, weights, strict=True)
        ),
        strict=True,
    )
    residuals = panel.filled[:, :, None] - course.expected(panel, posterior.effects)
    squares = np.einsum("vk,vkq,vq->k", panel.seen, residuals**2, posterior.weights[panel.subject])
    sizes = posterior.memberships.sum(axis=0) + 0.5
    return {
        "log_shares": np.log(sizes / sizes.sum()),
        "centre": np.array(centres),
        "covariance": np.array(covariances),
        "noise": np.diag(np.maximum(squares / panel.seen.sum(axis=0), 1e-12)),
    }


def separation(memberships: np.ndarray) -> float:
    """For the subtypes that are most alike, the share of the information on their sizes that the
    data hold: 1 if every subject's subtype is plain, and 0 if they cannot be told apart."""
    if memberships.shape[1] == 1:
        return 1.0
    shares = memberships.mean(axis=0)
    standard = (memberships - shares) / np.sqrt(shares)
    return float(np.linalg.eigvalsh(standard.T @ standard / len(standard))[1].clip(0, 1))


class _Loosened(DelayedCourse):
    """Further effects move the floors, the ceilings and last the log of the delays' range, so that
    ``linearise`` covers them."""

    def disease_age(self, panel: Panel, effects: np.ndarray) -> np.ndarray:
        centred = (self.delays(effects) - self.parameters["longest"] / 2) * np.exp(effects[:, -1])
        return centred[panel.subject] + panel.elapsed[:, None]

    def expected(self, panel: Panel, effects: np.ndarray) -> np.ndarray:
        terms, ends = np.split(effects[:, 1:-1], [-2 * panel.n_outcomes], axis=1)
        below, above = np.split(ends[panel.subject], 2, axis=1)
        values = self.curves(panel, terms, self.disease_age(panel, effects))
        risen = (values - self.parameters["floor"][:, None]) / self.parameters["height"][:, None]
        return values + below * (1 - risen) + above * risen


def draw_population(
    course: DelayedCourse,
    panel: Panel,
    memberships: np.ndarray,
    free_ends: np.ndarray,
    free_longest: bool,
    n_draws: int,
    rng: np.random.Generator,
) -> Parameters:
    """Draws of the subtypes' shares and mean curves, the asymptotes, the longest delay and noise.

    They treat the trained model as a mixed model, linearised about each subject's mode, and take
    the spread within subtypes as known.
    """
    centres = np.tile(course.parameters["centre"], (n_draws, 1, 1))
    size = course.n_effects - 1
    # Where the data are silent, a coefficient may be off by the size of the others.
    variances = (1 + (centres[0] ** 2).sum(axis=1)).repeat(size)
    common_sds = np.append(np.full(2 * panel.n_outcomes, END_SD), _LOG_LONGEST_SD)
    information, n_common = np.diag(1 / np.append(variances, common_sds**2)), common_sds.size
    common = np.arange(n_common) + variances.size
    padded = np.pad(course.parameters["centre"], [(0, 0), (0, n_common)])
    loose = _Loosened(course.parameters | {"centre": padded}, course.sigmoid)
    for subtype, centre in enumerate(course.centres(panel)):
        modes = find_modes(course, panel, centre, course.covariance[subtype])[0]
        given = loose.linearise(panel, np.pad(modes, [(0, 0), (0, n_common)]))[2]
        covariance = np.pad(course.covariance[subtype], (0, n_common))
        marginal = np.linalg.solve(np.eye(len(covariance)) + given @ covariance, given)
        places = np.append(subtype * size + np.arange(size), common)
        own = np.tensordot(memberships[:, subtype], marginal, 1)[1:, 1:]
        information[np.ix_(places, places)] += (own + own.T) / 2
    free = np.concatenate([np.ones(variances.size, bool), free_ends, free_ends, [free_longest]])
    root = np.linalg.cholesky(np.linalg.inv(information[np.ix_(free, free)]))
    half = rng.standard_normal((n_draws // 2, len(root))) @ root.T
    steps = np.zeros((n_draws, free.size))
    steps[:, free] = np.stack([half, -half], axis=1).reshape(n_draws, -1)
    centres[:, :, 1:] += steps[:, : variances.size].reshape(n_draws, -1, size)
    below, above = np.split(steps[:, common[:-1]], 2, axis=1)

    counted = separation(memberships) * panel.n_subjects
    shares = rng.dirichlet(np.exp(course.log_shares) * counted + 0.5, n_draws)
    spare = np.maximum(panel.seen.sum(axis=0) - panel.n_subjects / panel.n_outcomes, 3)
    noise = np.diag(course.noise) * spare / rng.chisquare(spare, (n_draws, spare.size))
    return {
        "centre": centres,
        "floor": course.parameters["floor"] + below,
        "height": course.parameters["height"] + above - below,
        "longest": course.parameters["longest"] * np.exp(steps[:, -1]),
        "log_shares": np.log(shares),
        "noise": diagonal(noise),
    }
