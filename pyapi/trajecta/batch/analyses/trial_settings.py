"""How an analysis file states a trial's design and the model of its patients."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import clone

from trajecta.batch.analyses.compare import Models
from trajecta.batch.job import Job
from trajecta.batch.schema import Place, checked, require_known, require_table
from trajecta.batch.sources import Source
from trajecta.errors import DataError, SettingError
from trajecta.inference.storage import load
from trajecta.trials.beta.model import BetaProgression
from trajecta.trials.designs import Crossover, DelayedStart, Parallel, TrialDesign
from trajecta.trials.treatments import DiseaseModifying, Symptomatic, Treatment

_DESIGNS = {"parallel": Parallel, "crossover": Crossover, "delayed_start": DelayedStart}
_OF_TREATMENT = set(inspect.signature(Treatment).parameters)


@dataclass(frozen=True)
class Design:
    design: TrialDesign

    @classmethod
    def from_settings(cls, given: Any, place: Place) -> Self:
        settings = dict(require_table(given, place))
        require_known(kind := settings.pop("type", "parallel"), _DESIGNS, "type", place)
        # The schema takes `visits` for a table that the run supplies, unless it is told otherwise.
        hints = {"visits": Sequence[float]}
        settings = {"visits": None} | checked(settings, [_DESIGNS[kind]], place, hints)
        for key in settings.keys() & {"drug", "control"}:
            settings[key] = _regimen(settings[key], place / key)
        for name, taken in settings.get("arms", {}).items():
            settings["arms"][name] = _regimen(taken, place / "arms" / name)
        return cls(_made(_DESIGNS[kind], settings, place))


def _made(kind: Any, settings: Mapping[str, Any], place: Place) -> Any:
    try:
        return kind(**settings)
    except DataError as error:
        raise place.error(str(error)) from None


def _regimen(given: Any, place: Place) -> list[Treatment]:
    return [_treatment(part, place) for part in (given if isinstance(given, list) else [given])]


def _treatment(given: Any, place: Place) -> Treatment:
    """A drug's name, or a table with ``drug``, ``share`` or ``effect`` and any timing and dose."""
    settings = {"drug": given} if isinstance(given, str) else require_table(given, place)
    if len(settings.keys() & {"drug", "share", "effect"}) != 1:
        raise place.error(
            "Give one of `drug` (a name), `share` (of the decline slowed) or `effect` (in points). "
            "Write [] for placebo."
        )
    if "drug" in settings:
        return _made(Treatment, checked(settings, [Treatment], place, {"drug": str}), place)
    kind = DiseaseModifying if "share" in settings else Symptomatic
    settings = checked({"drug": ""} | settings, [Treatment, kind], place, {"drug": str})
    timing = {key: settings.pop(key) for key in _OF_TREATMENT & settings.keys()}
    return _made(Treatment, timing | {"drug": _made(kind, settings, place)}, place)


@dataclass(frozen=True)
class Progression:
    """The published model, a saved one, or one to fit to the analysis's data."""

    saved: Source | None = None  # a Source, so that the file is hashed with the other inputs
    unfitted: Any = None
    summaries: Source | None = None  # published means, for a BetaProgression

    @classmethod
    def from_settings(cls, given: Any, place: Place) -> Self:
        if isinstance(given, str):
            return cls() if given.casefold() == "camd" else cls(saved=Source(given))
        if require_table(given, place).get("type") != "beta":
            return cls(unfitted=Models.from_settings({"model": given}, place).by_name["model"])
        settings = {**place.defaults, **{k: v for k, v in given.items() if k != "type"}}
        settings = checked(settings, [BetaProgression], place, {"summaries": Source})
        summaries = settings.pop("summaries", None)
        return cls(unfitted=BetaProgression(**settings), summaries=summaries)

    def model(self, job: Job) -> Any:
        if self.saved:
            return load(job.folder / self.saved.file)
        if self.unfitted is None:
            return BetaProgression.camd()
        if job.table.columns.empty:
            raise SettingError(
                'To fit `progression`, add a [data] section with file = "visits.csv".'
            )
        tables = [job.table, *([job.load(self.summaries)] if self.summaries else [])]
        return clone(self.unfitted).set_params(**job.options).fit(*tables)
