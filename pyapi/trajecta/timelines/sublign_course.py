"""The curves that SubLign's decoder gives, as a course whose effects are their coefficients."""

import numpy as np
from scipy.special import expit, ndtr

from trajecta.timelines.course import Course, Parameters
from trajecta.timelines.panel import Panel

END_SD = 0.15  # the prior of a sigmoid's asymptotes, about the extremes that were seen


class DelayedCourse(Course):
    """The effects are the normal score of a uniform delay, then each outcome's polynomial."""

    def __init__(self, parameters: Parameters, sigmoid: bool) -> None:
        super().__init__(parameters)
        self.sigmoid = sigmoid

    def delays(self, effects: np.ndarray) -> np.ndarray:
        return self.parameters["longest"] * ndtr(effects[:, 0])

    def disease_age(self, panel: Panel, effects: np.ndarray) -> np.ndarray:
        centred = self.delays(effects) - self.parameters["longest"] / 2
        return centred[panel.subject] + panel.elapsed[:, None]

    def expected(self, panel: Panel, effects: np.ndarray) -> np.ndarray:
        return self.curves(panel, effects[:, 1:], self.disease_age(panel, effects))

    def curves(self, panel: Panel, terms: np.ndarray, age: np.ndarray) -> np.ndarray:
        """(visit, outcome, node), from (subject, coefficient, node) and (visit, node)."""
        terms = terms.reshape(len(terms), panel.n_outcomes, -1, terms.shape[2])
        value = np.zeros(1)
        for power in reversed(range(terms.shape[2])):
            value = value * age[:, None] + terms[panel.subject, :, power]
        if not self.sigmoid:
            return value
        return self.parameters["floor"][:, None] + self.parameters["height"][:, None] * expit(value)
