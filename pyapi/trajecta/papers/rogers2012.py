"""Rogers et al. (2012): the ADAS-cog model, against figures published for its simulator, adsim."""

import numpy as np
import pandas as pd

from trajecta.papers import tolerances
from trajecta.papers.rows import PAPERS_DATA, RECOMPUTED, Evidence, Findings, Request, Row
from trajecta.papers.tolerances import Comparison
from trajecta.trials.beta import camd
from trajecta.trials.beta.course import regimen_course
from trajecta.trials.beta.model import BetaProgression
from trajecta.trials.treatments import Symptomatic, Treatment

_SIMULATED = Evidence("simulated from the published model", "published medians")
_NOTES = [
    "The patients' data and the table of literature are not public, so the fit itself is not "
    "reproduced. These rows show that trajecta simulates the published model.",
    "The figures are from the manual of adsim 3.0 and from Tables 8, 9 and 11 of the opinion "
    "EMA/CHMP/SAWP/567188/2013, as quoted by a public R reimplementation. They came from the whole "
    "posterior, and ours from its medians, so each kind of figure has a fixed allowance.",
]
_BASELINE_POINTS, _CHANGE_POINTS, _DROPOUT_SHARE = 0.15, 0.25, 0.02
_BASELINES = {16: 32.2, 21: 22.3, 26: 14.2}
# By MMSE, female and ApoE4 alleles.
_CHANGES = {(16, 0, 0): 7.14, (21, 0, 0): 4.48, (26, 0, 0): 1.69}
_CHANGES |= {(21, 1, 0): 3.97, (21, 0, 2): 5.43, (26, 1, 2): 2.01}
_WEEKS, _CHANGE_SDS = (26, 52, 78), (6, 8, 10.5)
_DROPOUT = {
    "age <= 75": (0.133, 0.239, 0.329),
    "age > 75": (0.165, 0.293, 0.398),
    "mmse <= 21": (0.179, 0.315, 0.426),
    "mmse > 21": (0.119, 0.216, 0.298),
}
_PATIENTS, _STUDIES = 300_000, 3000


def compare(request: Request) -> Findings:
    model, rng = BetaProgression.camd(), request.rng
    rows = [*_conversions(model), *_baselines(model, rng), *_changes(model, rng)]
    published = Findings(rows + _over_18_months(model, rng), _NOTES)
    return published if request.data is None else published + _refitted(request.data, request)


def _allowed(quantity: str, published: float, ours: float, allowance: float) -> Row:
    return _SIMULATED.row(quantity, Comparison(published, ours, allowance, "allowance"))


def _conversions(model: BetaProgression) -> list[Row]:
    drug = Symptomatic(1.4, et50=1, from_score=22.5)
    for_ever = np.array([1e12])
    shift, _ = regimen_course(
        model.specification_, camd.medians(), [Treatment(drug)], for_ever, False
    )
    precision = model.summary().loc["precision", "estimate"]
    figures = {
        "SD of baselines in points, by the linear conversion": (
            "7.2415",
            model.summary("linear").loc["sd(baseline)", "estimate"],
        ),
        "Residual SD at a score of 25": ("3.509151", np.sqrt(25 * 45 / (precision + 1))),
        "Final effect in logits of 1.4 points at week 12": ("-0.1010641", shift.item()),
    }
    evidence = Evidence(RECOMPUTED)
    return [evidence.row(name, tolerances.rounding(*pair)) for name, pair in figures.items()]


def _baselines(model: BetaProgression, rng: np.random.Generator) -> list[Row]:
    rows = []
    for mmse, published in _BASELINES.items():
        patients = model.virtual_patients(_PATIENTS, {"mmse": mmse}, rng)
        ours = model.simulate(patients, [0], rng)["adas_cog"].mean()
        rows.append(_allowed(f"Mean baseline, MMSE {mmse}", published, ours, _BASELINE_POINTS))
    return rows


def _changes(model: BetaProgression, rng: np.random.Generator) -> list[Row]:
    """The median over new studies of the mean change, with no placebo effect."""
    rows, study = [], np.arange(_PATIENTS) * _STUDIES // _PATIENTS
    for (mmse, female, alleles), published in _CHANGES.items():
        patients = model.virtual_patients(_PATIENTS, {"mmse": mmse, "apoe4": alleles}, rng)
        patients["female"] = female
        expected = model.simulate_trials(
            patients, study, 0 * study, [[]], [0, 52], "study", rng, placebo=False, dropout=False
        ).expected
        ours = float(np.median(np.diff(expected).reshape(_STUDIES, -1).mean(axis=1)))
        who = f"{'women' if female else 'men'}, MMSE {mmse}, {alleles} ApoE4 alleles"
        rows.append(_allowed(f"One-year change: {who}", published, ours, _CHANGE_POINTS))
    return rows


def _over_18_months(model: BetaProgression, rng: np.random.Generator) -> list[Row]:
    patients, first = model.virtual_patients(_PATIENTS, None, rng), np.zeros(_PATIENTS, dtype=int)
    trial = model.simulate_trials(patients, first, first, [[]], [0, *_WEEKS], "typical", rng)
    rows = []
    for group, shares in _DROPOUT.items():
        leaves = trial.dropout[patients.eval(group)]
        for week, share in zip(_WEEKS, shares, strict=True):
            quantity = f"Dropped out by week {week}, {group.replace('mmse', 'MMSE')}"
            rows.append(_allowed(quantity, share, (leaves <= week).mean(), _DROPOUT_SHARE))
    sds, why = (trial.scores[:, 1:] - trial.scores[:, :1]).std(axis=0), 'Published as "about".'
    for week, published, ours in zip(_WEEKS, _CHANGE_SDS, sds, strict=True):
        rows.append(_SIMULATED.not_comparable(f"SD of change at week {week}", published, ours, why))
    outside = int(((trial.scores < 0) | (trial.scores > 70)).sum())
    return [*rows, _SIMULATED.row("Scores outside 0 to 70", tolerances.rounding(0, outside))]


def _refitted(visits: pd.DataFrame, request: Request) -> Findings:
    model = BetaProgression(
        baseline="mmse",
        slope=" + ".join(camd.TERMS["slope"].values()),
        placebo="placebo" if "placebo" in visits else True,
        dropout_time="last_week" if "last_week" in visits else None,
        reference_doses=camd.REFERENCE_DOSES,
        centre=camd.CENTRE,
        random_state=request.rng,
        n_jobs=request.n_jobs,
        progress=request.progress,
    ).fit(visits)
    published, evidence = BetaProgression.camd().summary(), Evidence(PAPERS_DATA, model.engine_)
    rows = [
        evidence.not_comparable(
            str(label),
            published.loc[label, "estimate"],
            ours["estimate"],
            f"Our 95% interval is {ours['lower']:.3g} to {ours['upper']:.3g}.",
        )
        for label, ours in model.summary().iterrows()
    ]
    caveat = "The paper's fit also had 73 references and other priors, so ours is not judged."
    return Findings(rows, [caveat, *model.notes_])
