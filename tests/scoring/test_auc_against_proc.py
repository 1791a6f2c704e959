from pathlib import Path

import pandas as pd
import pytest

from trajecta.scoring import delong_test, roc_auc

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
