"""The search for the size that gives a trial its power."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from trajecta.errors import DataError
from trajecta.inference.summary import Summary

_FIRST_SIZE, _SCOUTS, _MAX_ROUNDS = 200, 400, 30
_CLOSE = 1.3  # rescaling one size's trials is trusted within this factor


@dataclass(frozen=True, eq=False, repr=False)
class SampleSize:
    """Patients in all arms together. ``lower`` to ``upper`` is a 95% Monte Carlo interval."""

    n_patients: int
    lower: int
    upper: int
    per_arm: dict[str, int]
    analysis: str
    test: str
    wanted: float
    power: float  # in new trials of this size
    power_se: float
    table: Summary  # all that ``power`` says of those trials

    @property
    def statement(self) -> str:
        arms = ", ".join(f"{arm} {count:,}" for arm, count in self.per_arm.items())
        effects = self.table.loc[self.analysis, "effect"].dropna()
        sizes = "; ".join(f"{effect:+.3g} ({test})" for test, effect in effects.items())
        return (
            f"For {100 * self.wanted:g}% power ({self.test}, by {self.analysis.upper()}), "
            f"randomise {self.n_patients:,} patients: {arms}. Simulation error leaves a 95% "
            f"interval of {self.lower:,} to {self.upper:,}, which more trials would narrow. In new "
            f"trials of that size, the power was {self.power:.1%} (standard error "
            f"{self.power_se:.1%}). The true difference in {self.table.attrs['outcome']}, drug "
            f"minus control, averaged {sizes}."
        )

    def __repr__(self) -> str:
        lines = [self.statement, *self.table.attrs["notes"]]
        return "\n".join(textwrap.fill(line, 100, subsequent_indent="  ") for line in lines)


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

    def whole(size: float, limit: float = most) -> int:
        return int(min(np.ceil(max(size, least) / block) * block, limit))

    size, count = whole(_FIRST_SIZE), min(_SCOUTS, n_trials)
    for _ in range(_MAX_ROUNDS):
        found = survey(size, count)
        short = found.power + 2 * found.error < power
        if size == most and (short or (count == n_trials and found.power < power)):
            raise DataError(
                f"Even max_patients={most:,} gives a power of only {found.power:.3f}, not "
                f"power={power:g}. The effect is too small, or too often absent in some studies "
                "or under some draws of the model's parameters."
            )
        if short and (count == n_trials or found.failed > 0.01):
            least = size + 1
        # Failures become rarer with size, which rescaling does not know.
        ratio = 1.1 if short and found.failed > 1 - power else found.ratio_for(power)
        proposal = whole(size * ratio)
        if max(proposal / size, size / proposal) <= _CLOSE or abs(proposal - size) <= block:
            # A size that the limit has cut short is no answer, until trials of it have the power.
            within = size * ratio <= most or size == most
            if count == n_trials and found.failed <= 1 - power and within:
                ends = (found.ratio_for(power + sign * 1.96 * found.error) for sign in (-1, 1))
                lower, upper = (whole(size * end, np.inf) for end in ends)
                return proposal, min(lower, proposal), max(upper, proposal)
            count = n_trials
        size = proposal
    raise DataError(
        f"No size settles at power={power:g}: near {size:,} patients it hardly changes with size. "
        "Raise n_trials, or look at power_curve."
    )
