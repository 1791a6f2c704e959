"""The marginal likelihood of a model's free parameters, with its gradient."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from trajecta.timelines.course import Course, Parameters
from trajecta.timelines.panel import Panel
from trajecta.timelines.quadrature import Posterior, exact_rule

_STEP = 1e-5


@dataclass(frozen=True, eq=False)
class Free:
    """Unconstrained parameters, with a weak normal prior that keeps them finite."""

    start: Any
    sd: Any
    centre: Any = 0.0


@dataclass(frozen=True, eq=False)
class Point:
    vector: np.ndarray
    log_likelihood: float
    value: float  # with the log prior
    gradient: np.ndarray
    scores: np.ndarray  # (subject, parameter)
    modes: list[Any]  # by chunk of subjects; None where a model needs none


@dataclass(frozen=True, eq=False)
class Local:
    """What a vector implies before any data are met, with its derivatives."""

    parameters: Parameters
    chain: Callable[[Parameters], np.ndarray]  # from scores by those to (subject, free parameter)
    log_prior: float
    prior_gradient: np.ndarray

    @classmethod
    def of(cls, built: Parameters, log_prior: np.ndarray) -> Self:
        """From both at the ``nudged`` vectors."""
        slopes = cache(lambda names: derivative(np.hstack([_flat(built[n]) for n in names])).T)

        def chain(scores: Parameters) -> np.ndarray:
            return np.hstack([*map(_flat, scores.values())]) @ slopes(tuple(scores))

        parameters = {name: value[0] for name, value in built.items()}
        return cls(parameters, chain, log_prior[0], derivative(log_prior)[:, 0])


class Family(ABC):
    """A model's courses, indexed by a vector of free parameters."""

    order = 1  # of the quadrature, which the optimiser raises
    chunk = 700  # subjects whose nodes are held at once

    def __init__(self, panel: Panel, free: dict[str, Free]) -> None:
        self.panel = panel
        runs = np.array_split(np.arange(panel.n_subjects), math.ceil(panel.n_subjects / self.chunk))
        self.chunks = [panel.take(run) for run in runs]
        self.shapes = {name: np.shape(block.start) for name, block in free.items()}

        def joined(part: str) -> np.ndarray:
            blocks = (np.broadcast_to(getattr(b, part), self.shapes[n]) for n, b in free.items())
            return np.concatenate([block.ravel() for block in blocks], dtype=float)

        self.start, self.prior_sd, self.prior_centre = map(joined, ("start", "sd", "centre"))

    @abstractmethod
    def build(self, free: Parameters) -> Parameters:
        """From the named blocks. All arrays, in and out, have one more axis in front."""

    @abstractmethod
    def course(self, parameters: Parameters) -> Course: ...

    def split(self, vectors: np.ndarray) -> Parameters:
        blocks, first = {}, 0
        for name, shape in self.shapes.items():
            last = first + math.prod(shape)
            blocks[name], first = vectors[:, first:last].reshape(len(vectors), *shape), last
        return blocks

    def join(self, blocks: Parameters) -> np.ndarray:
        return np.concatenate([np.ravel(blocks[name]) for name in self.shapes])

    def parameters(self, vector: np.ndarray) -> Parameters:
        return {name: value[0] for name, value in self.build(self.split(vector[None])).items()}

    def log_prior(self, vectors: np.ndarray) -> np.ndarray:
        return -(((vectors - self.prior_centre) / self.prior_sd) ** 2).sum(axis=1) / 2

    def penalty_curvature(self, vector: np.ndarray) -> np.ndarray | float:
        """Roughly minus the Hessian of whatever a subclass adds to ``log_prior``."""
        return 0.0

    def integrate(
        self, course: Course, panel: Panel, near: np.ndarray | None
    ) -> tuple[np.ndarray, Parameters, np.ndarray | None]:
        """Each subject's log-likelihood, its gradient and their modes. By Fisher's identity, the
        gradient is the posterior mean of the gradient with the effects known."""
        posterior = course.posterior(panel, exact_rule(course.n_effects, self.order), near)
        scores = course.scores(panel, posterior.effects, posterior.weights)
        scores |= prior_scores(course, panel, posterior)
        return posterior.log_likelihood, scores, posterior.modes

    def local(self, vector: np.ndarray) -> Local:
        """By central differences."""
        vectors = nudged(vector)
        built, log_prior = self.build(self.split(vectors)), self.log_prior(vectors)
        return Local.of(built, log_prior)

    def evaluate(self, vector: np.ndarray, near: Point | None = None) -> Point:
        """Where the model breaks down, the value is minus infinity."""
        size = len(vector)
        with np.errstate(all="ignore"):
            local = self.local(vector)
            starts: list[Any] = near.modes if near else [None] * len(self.chunks)
            try:
                course = self.course(local.parameters)
                parts = [self.integrate(course, *c) for c in zip(self.chunks, starts, strict=True)]
            except np.linalg.LinAlgError:
                return Point(vector, -np.inf, -np.inf, np.zeros(size), np.zeros((0, size)), starts)
            likelihoods, named, modes = zip(*parts, strict=True)
            scores = np.vstack([local.chain(part) for part in named])
            gradient = scores.sum(axis=0) + local.prior_gradient
            total = np.concatenate(likelihoods).sum()
            value = total + local.log_prior if np.isfinite(total + gradient.sum()) else -np.inf
        return Point(vector, float(total), float(value), gradient, scores, list(modes))


def nudged(vector: np.ndarray) -> np.ndarray:
    """The vector, then it with each entry raised a little, then with each lowered."""
    steps = _STEP * np.eye(len(vector))
    return np.vstack([vector, vector + steps, vector - steps])


def derivative(values: np.ndarray) -> np.ndarray:
    """(entry of the vector, value), from values at the ``nudged`` vectors."""
    raised, lowered = np.split(_flat(values[1:]), 2)
    return (raised - lowered) / (2 * _STEP)


def _flat(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), math.prod(values.shape[1:]))


def prior_scores(course: Course, panel: Panel, posterior: Posterior) -> Parameters:
    memberships, by_centre, by_covariance = posterior.memberships, [], []
    nodes = np.split(posterior.effects, course.n_subtypes, axis=2)
    weights = np.split(posterior.weights[:, None], course.n_subtypes, axis=2)
    for subtype, centre in enumerate(course.centres(panel)):
        precision = np.linalg.inv(course.covariance[subtype])
        pulled = precision @ (nodes[subtype] - centre[:, :, None])
        by_centre.append((pulled @ weights[subtype].mT)[:, :, 0])
        squares = (pulled * weights[subtype]) @ pulled.mT
        by_covariance.append((squares - memberships[:, subtype, None, None] * precision) / 2)
    scores = {
        "log_shares": memberships,
        "centre": np.stack(by_centre, axis=1),
        "covariance": np.stack(by_covariance, axis=1),
    }
    if "coefficients" in course.parameters:
        scores["coefficients"] = panel.baseline[:, :, None] * scores["centre"].sum(axis=1)[:, None]
    return scores
