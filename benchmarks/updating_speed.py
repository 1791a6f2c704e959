"""CPU seconds for the CADASIL paper's whole analysis, beside mice's share of its cross-validation.

python benchmarks/updating_speed.py
"""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from threadpoolctl import threadpool_limits

import trajecta as tj
import trajecta_bridge

OLD_TERMS = "male + age + rankin_3 + balance + gait + lacunes + microbleeds + low_bpf"
N_IMPUTATIONS = 50


def cohort(n):
    table = tj.datasets.simulate_cadasil(n).drop(columns="id")
    return table.assign(low_bpf=1 * (table.pop("bpf") < 0.863))


def whole_analysis(published, table, **settings):
    start = time.process_time()
    formula = f"change ~ {OLD_TERMS} + egfr_7_34"
    model = tj.ModelUpdater(
        formula, published, n_imputations=N_IMPUTATIONS, engine="native", **settings
    )
    model.fit(table).summary(), model.with_and_without(), model.by_source()
    model.cross_validate(table)
    return time.process_time() - start


def mice_in_ten_folds(published, table):
    """The imputations alone: no fitting, pooling or scoring."""
    rng, seconds = np.random.default_rng(), 0.0
    for fold in range(10):
        training = table[table.index % 10 != fold]
        copies = pd.concat([training] * 5).assign(egfr_7_34=np.nan)
        copies["change"] = rng.normal(published.predict(copies)["mean"], published.residual_sd)
        stacked = pd.concat([training, copies])
        arguments = {"columns": {c: stacked[c].to_numpy() for c in stacked}, "m": N_IMPUTATIONS}
        script = Path(__file__).with_name("updating_peer.R")
        seconds += trajecta_bridge.call(script, "timed_mice", arguments).value[0]
    return seconds


if __name__ == "__main__":
    fit = smf.ols(f"change ~ {OLD_TERMS}", cohort(290)).fit()
    published = tj.PublishedModel(fit.params, std_errors=fit.bse, n=290, residual_sd=fit.scale**0.5)
    table = cohort(367)
    with threadpool_limits(1):
        for method in ("synthetic", "paper"):
            whole_analysis(published, table, method=method)  # compiles
            print(f"trajecta, {method}: {whole_analysis(published, table, method=method):.1f}")
        print(f"trajecta, synthetic, 3,670 patients: {whole_analysis(published, cohort(3670)):.1f}")
        print(f"mice, imputing in ten folds: {mice_in_ten_folds(published, table):.1f}")
