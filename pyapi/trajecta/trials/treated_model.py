"""The source for a model that knows treatments, studies and dropout: it has ``simulate_trials``."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from trajecta.errors import DataError
from trajecta.trials.criteria import Criteria, admitted
from trajecta.trials.sources import Courses, Order
from trajecta.trials.treatments import Regimen, Symptomatic, Treatment

VARIATIONS = {
    "typical": "Every trial takes place in a typical study.",
    "study": "Each trial is a new study, with its own rate of decline and its own spread.",
    "posterior": "Each trial is a new study, under a new draw from the posterior if there is one.",
}
_PATIENTS_AT_ONCE = 40_000
_MAX_LOGITS = 8.0


class TreatedModel:
    pooled = False

    def __init__(self, model: Any, variation: str, own_dropout: bool) -> None:
        spec = model.specification_
        self.subject, self.time, self.outcome = spec.subject, spec.time, spec.outcome
        self.model, self.variation, self.own_dropout = model, variation, own_dropout
        self.better, self.note = spec.better, VARIATIONS[variation]
        self.study: str | None = spec.study
        self._in_logits: dict[Any, Symptomatic] = {}

    def calibrate(
        self, regimens: Iterable[Regimen], patients: pd.DataFrame, screening: Criteria
    ) -> None:
        """Make each benefit in points the mean benefit of these patients, in a typical study. The
        model alone would give it to its reference patient, who may be far from any of them."""
        spec, zeros = self.model.specification_, np.zeros(len(patients), dtype=int)

        def shortfall(logits: float, drug: Symptomatic) -> float:
            regimens = [(), [Treatment(Symptomatic(logits, unit="logit"))]]
            times = [0, drug.at or spec.reference_time]
            found = self.model.simulate_trials(
                patients, zeros, zeros + 1, regimens, times, "typical", 0, dropout=False
            )
            eligible = admitted(pd.DataFrame({self.outcome: found.scores[:, 0]}), screening)
            gains = self.better * (found.expected - found.expected_control)[:, 1]
            # If nobody passes screening, the pilot trial says so.
            return drug.effect - (gains[eligible] if eligible.any() else gains).mean()

        for drug in {treatment.drug for regimen in regimens for treatment in regimen}:
            if isinstance(drug, Symptomatic) and drug.unit == "points" and drug.from_score is None:
                if shortfall(-_MAX_LOGITS, drug) * shortfall(_MAX_LOGITS, drug) > 0:
                    raise DataError(
                        f"effect={drug.effect:g} would take these patients' mean {self.outcome!r} "
                        f"beyond its bounds {spec.bounds}. Make it smaller."
                    )
                logits = brentq(shortfall, -_MAX_LOGITS, _MAX_LOGITS, (drug,), xtol=1e-5)
                self._in_logits[drug] = replace(drug, effect=logits, unit="logit")

    def trials_at_once(self, n_patients: int) -> int:
        return int(np.clip(_PATIENTS_AT_ONCE // n_patients, 1, 250))

    def courses(self, order: Order) -> Courses:
        times = np.concatenate([np.zeros(1 + bool(order.screening)), order.visits])
        found = self.model.simulate_trials(
            order.patients,
            order.trial,
            order.arm,
            [
                [replace(t, drug=self._in_logits.get(t.drug, t.drug)) for t in regimen]
                for regimen in order.regimens
            ],
            times,
            self.variation,
            order.seed,
            dropout=self.own_dropout,
        )
        scores = found.scores[:, -1 - len(order.visits) :]
        return Courses(
            scores,
            (found.expected - found.expected_control)[:, -len(order.visits) :],
            found.dropout,
            admitted(pd.DataFrame({self.outcome: found.scores[:, 0]}), order.screening),
            pd.DataFrame({self.outcome: scores[:, 0]}),
        )
