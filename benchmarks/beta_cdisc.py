"""BetaProgression on the CDISC pilot trial: convergence, estimates and predictive checks.

python benchmarks/beta_cdisc.py [folder for figures]
"""

import sys
import time
from pathlib import Path

import pandas as pd

import trajecta as tj

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def cdisc_visits(folder=DATA):
    """Day 1 is the first dose. Doses are those randomised."""
    subjects = pd.read_csv(folder / "cdisc_pilot_subjects.csv")
    visits = pd.read_csv(folder / "cdisc_pilot_adascog.csv").merge(subjects, on="subject")
    return visits.assign(
        week=(visits["study_day"] - 1) / 7,
        last_week=visits["last_day"] / 7,
        female=(visits["sex"] == "F").astype(int),
        drug=visits["arm"].str.split().str[0],
    )


def cdisc_model(by_arm=True, **settings):
    return tj.BetaProgression(
        "adas_cog11",
        subject="subject",
        dose="dose_mg",
        dropout_time="last_week",
        dropped="discontinued",
        dropout_by_arm=by_arm,
        random_state=1,
        n_jobs=1,
        **settings,
    )


if __name__ == "__main__":
    visits = cdisc_visits()
    for by_arm in (False, True):
        start = time.process_time()
        model = cdisc_model(by_arm).fit(visits)
        seconds, summary = time.process_time() - start, model.summary()
        print(f"\nDropout by arm: {by_arm}. Converged: {model.converged_}, in {seconds:.1f} s.")
        print(f"R-hat up to {summary['r_hat'].max():.3f}, ESS from {summary['ess_bulk'].min():.0f}")
        check = model.predictive_check(visits)
        print(check.coverage.round(3))
    print(summary[["estimate", "lower", "upper"]].to_string())
    print(model.summary("points")[["estimate", "lower", "upper", "unit"]].to_string())
    print(*model.notes_, sep="\n")
    for folder in sys.argv[1:]:
        for kind in ("scores", "dropout"):
            tj.plots.predictive_check(check, kind).savefig(Path(folder) / f"cdisc_{kind}.png")
