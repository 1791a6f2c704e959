import io
import shutil
from pathlib import Path

import pandas as pd
from numpy.testing import assert_allclose

import trajecta as tj

EXAMPLE = Path(__file__).parents[2] / "examples" / "alzheimers"


def test_the_example_gives_the_apis_numbers_and_a_model_that_forecasts(study):
    shutil.copytree(EXAMPLE, study.folder, dirs_exist_ok=True)
    brief = (
        "sampling = { chains = 2, draws = 100, min_ess = 5, max_r_hat = 2 }\ncheck.n_draws = 40\n"
    )
    study.write(brief, head=study.text("analysis.toml"))
    result = study.run()
    assert result.exit_code == 0, result.stderr

    model = tj.load("out/beta/model.trajecta")
    again = tj.BetaProgression(**model.get_params() | {"random_state": 1})
    again.fit(tj.read_table("visits.csv"), tj.read_table("literature.csv"))
    for name, scale in {
        "estimates": "logit",
        "points": "points",
        "points_linear": "linear",
    }.items():
        assert_allclose(
            pd.read_csv(f"out/beta/{name}.csv")["estimate"], again.summary(scale)["estimate"]
        )
    assert set(pd.read_csv("out/beta/validation_scores.csv")["held_out"]) == {"S02"}
    assert len(pd.read_csv("out/beta/check_means.csv")) == len(pd.read_csv("literature.csv"))
    report = study.text("out/report.html")
    assert "Validation on S02" in report and "S01-003" not in report

    pd.read_csv("visits.csv").head(3).to_csv("one.csv", index=False)
    printed = study.command("forecast", "out/beta/model.trajecta", "one.csv", "--at", "52")
    expected = model.forecast(pd.read_csv("one.csv"), [52])
    assert_allclose(pd.read_csv(io.StringIO(printed.stdout))["mean"], expected["mean"])
