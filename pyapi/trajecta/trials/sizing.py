"""The search for the size that gives a trial its power."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from trajecta.errors import DataError

_FIRST_SIZE, _SCOUTS, _MAX_ROUNDS = 200, 400, 30
_CLOSE = 1.3  # rescaling one size's trials is trusted within this factor


@dataclass(frozen=True)
class Survey:
    """Trials of one size."""

    power: float
    error: float
    failed: float
    rescaled: Callable[[float], float]  # the power at a multiple of the size

    def ratio_for(self, power: float) -> float:
        """By bisection, between a quarter and eight times the size."""
        low, high = np.log([1 / 4, 8])
        for _ in range(14):
            middle = (low + high) / 2
            low, high = (middle, high) if self.rescaled(np.exp(middle)) < power else (low, middle)
        return float(np.exp(high))


def find_size(
    survey: Callable[[int, int], Survey],
    power: float,
    n_trials: int,
    limits: tuple[int, int],
    block: int,
) -> tuple[int, int, int]:
    """The size, and the 95% interval that Monte Carlo error leaves. ``survey`` takes a size and a
    number of trials. A few trials scout ahead, and ``n_trials`` settle it."""
    least, most = limits

    def whole(size: float) -> int:
        return int(min(np.ceil(max(size, least) / block) * block, most))

    size, count = whole(_FIRST_SIZE), min(_SCOUTS, n_trials)
    for _ in range(_MAX_ROUNDS):
        found = survey(size, count)
        short = found.power + 2 * found.error < power
        if size == most and short:
            raise DataError(
                f"Even max_patients={most:,} gives a power of only {found.power:.2f}, not "
                f"power={power:g}. The effect is too small, or too often absent in some studies."
            )
        if short and (count == n_trials or found.failed > 0.01):
            least = size + 1
        # Failures become rarer with size, which rescaling does not know.
        ratio = 1.1 if short and found.failed > 1 - power else found.ratio_for(power)
        proposal = whole(size * ratio)
        if max(proposal / size, size / proposal) <= _CLOSE or abs(proposal - size) <= block:
            if count == n_trials and found.failed <= 1 - power:
                ends = (found.ratio_for(power + sign * 1.96 * found.error) for sign in (-1, 1))
                lower, upper = (whole(size * end) for end in ends)
                return proposal, min(lower, proposal), max(upper, proposal)
            count = n_trials
        size = proposal
    raise DataError(
        f"No size settles at power={power:g}: near {size:,} patients it hardly changes with size. "
        "Raise n_trials, or look at power_curve."
    )
