from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from trajecta.scoring import delong_test, roc_auc
from trajecta_bridge import call

PROC = Path(__file__).parent / "proc"
EXPECTED = pd.read_csv(PROC / "expected.csv", index_col="case").drop(columns="pROC")


def compare_aucs(observed, score_a, score_b, level):
    auc, test = roc_auc(observed, score_a, level=level), delong_test(observed, score_a, score_b)
    assert test.auc_a == auc.estimate
    assert test.difference == pytest.approx(test.auc_a - test.auc_b)
    return {
        "auc_a": test.auc_a,
        "auc_b": test.auc_b,
        "sd_a": auc.sd,
        "lower_a": auc.lower,
        "upper_a": auc.upper,
        "z": test.z,
        "p_value": test.p_value,
    }


@pytest.mark.parametrize("case", EXPECTED.index)
def test_agrees_with_stored_proc_results(case):
    rows = pd.read_csv(PROC / "scores.csv", index_col="case").loc[case]
    ours = compare_aucs(rows["observed"], rows["score_a"], rows["score_b"], 0.95)
    assert ours == pytest.approx(EXPECTED.loc[case].to_dict(), rel=1e-10)


@pytest.mark.r("pROC")
@pytest.mark.parametrize("digits", [0, 1, 8])
def test_agrees_with_live_proc(digits):
    rng = np.random.default_rng(digits)
    observed = rng.binomial(1, 0.3, 200)
    score_a, score_b = (observed + rng.normal(size=(2, 200)).cumsum(axis=0)).round(digits)
    arguments = {"observed": observed, "score_a": score_a, "score_b": score_b, "level": 0.9}
    reply = call(PROC / "reference.R", "compare_aucs", arguments)
    expected = {name: value.item() for name, value in reply.value.items()}
    assert compare_aucs(**arguments) == pytest.approx(expected, rel=1e-10)
