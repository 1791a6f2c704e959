import io
import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import trajecta as tj

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def model(visits):
    formulas = ["updrs2 ~ month + age + (1 | id)", "imbalance ~ month + (1 | id)"]
    return tj.MultivariateGLMM(formulas, time="month", engine="native", random_state=1).fit(visits)


def printed(result):
    assert result.exit_code == 0, result.stderr
    return pd.read_csv(io.StringIO(result.stdout))


def test_forecast_gives_the_numbers_of_the_api(study, model, visits):
    model.save("m")
    found = printed(study.command("forecast", "m", "visits.csv", "--at", "48,60", "--level", 0.8))
    expected = model.forecast(visits, [48, 60], 0.8)
    assert found["id"].tolist() == expected["id"].tolist()
    np.testing.assert_allclose(found[["mean", "lower"]], expected[["mean", "lower"]])
    study.command("forecast", "m", "visits.csv", "--at", 48, "--at", 60, "--out", "new/f.xlsx")
    np.testing.assert_allclose(tj.read_table("new/f.xlsx")["mean"], expected["mean"])


def test_rows_with_no_outcome_are_the_visits_to_forecast(study, model):
    model.save("m")
    Path("new.csv").write_text("id,month,age,updrs2\n007,0,60,12\n007,6,60,14\n007,30,,\n")
    lines = study.command("forecast", "m", "new.csv").stdout.splitlines()
    assert [line.split(",")[:2] for line in lines[1:]] == [['"007"', "30.0"]] * 2
    assert set(printed(study.command("forecast", "m", "new.csv", "--ahead", 12))["month"]) == {18}


def test_new_patients_can_be_read_and_shaped_by_a_file(study, model):
    model.save("m")
    Path("clean.csv").write_text("id,month,age,updrs2\nA,0,60,12\nA,6,60,\n")
    Path("raw.csv").write_text("RID,month,age,updrs2\nA,0,60,12\nA,6,60,-4\n")
    Path("new.toml").write_text(
        '[data]\nfile = "raw.csv"\nmissing.updrs2 = [-4]\n'
        'steps = [{ step = "rename", columns = { RID = "id" } }]'
    )
    ask = [study.command("forecast", "m", data, "--at", 20) for data in ("clean.csv", "new.toml")]
    pd.testing.assert_frame_equal(*map(printed, ask))


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ([], "Say when"),
        (["--at", "soon"], "takes numbers"),
        (["--at", "1", "--out", "visits.csv"], "is an input"),
        (["--at", "1", "--read", "shet=2"], "Did you mean 'sheet'?"),
    ],
)
def test_forecast_refuses_clearly(study, model, options, told):
    model.save("m")
    result = study.command("forecast", "m", "visits.csv", *options)
    assert result.exit_code == 2
    assert told in result.stderr


def test_a_regression_model_predicts_each_row(study, visits):
    tj.PublishedModel({"Intercept": 1.0, "age": 0.5}, residual_sd=2.0).save("m")
    found = printed(study.command("forecast", "m", "visits.csv"))
    assert found["id"].tolist() == visits["id"].tolist()
    np.testing.assert_allclose(found["mean"], 1 + 0.5 * visits["age"])


def test_a_saved_imputer_is_not_taken_for_a_predictor(study, visits):
    imputer = tj.MultipleImputer("native", n_imputations=1).fit(visits[["age", "updrs2"]])
    imputer.save("m", include_data=True)
    result = study.command("forecast", "m", "visits.csv")
    assert result.exit_code == 2 and "makes no predictions" in result.stderr


def test_a_starting_file_runs_as_it_is(study, visits):
    odd = 'score "A"\\ #1'
    table = visits[["id", "month", "age", "updrs2", "moca"]].rename(columns={"updrs2": odd})
    table.assign(moca=table["moca"].mask(table.index < 3, -4)).to_csv("visits.csv", index=False)
    assert study.command("init", "visits.csv").exit_code == 0
    text = study.text("analysis.toml")
    written = tomllib.loads(text)
    assert (written["subject"], written["time"]) == ("id", "month")
    assert written["analysis"][1]["formulas"] == [f"`{odd}` ~ month + (1 + month | id)"]
    assert '# missing."moca" = [-4]' in text
    assert "SIM00" not in text
    Path("analysis.toml").write_text(text.replace('# engine = "native"', 'engine = "native"'))
    assert study.run().exit_code == 0
    assert "exists already" in study.command("init", "visits.csv").stderr


def test_init_gives_slopes_and_ends_only_where_the_data_bear_them(study, visits):
    table = visits[["id", "month"]].assign(
        MMSE=visits["moca"].round().clip(0, 30),
        moca=visits["moca"].round() + 20,  # some other scale
        twice=visits["updrs2"].where(visits["month"] < 30),
    )
    table.to_csv("visits.csv", index=False)
    study.command("init", "visits.csv")
    written = tomllib.loads(study.text("analysis.toml"))["analysis"][1]
    assert written["families"] == {"MMSE": {"family": "bounded", "lower": 0, "upper": 30}}
    assert written["formulas"][::2] == [
        "MMSE ~ month + (1 + month | id)",
        "twice ~ month + (1 | id)",
    ]


def test_init_finds_time_in_dates_or_visit_codes(study):
    rows = (
        "RID,VISCODE,seen,ABETA\n1,bl,01/02/2015,>1700\n1,m06,01/08/2015,900\n2,bl,03/04/2015,80\n"
    )
    Path("adni.csv").write_text(rows)
    assert "date_order" in study.command("init", "adni.csv").stderr
    study.command("init", "adni.csv", "--read", "date_order=dmy", "--out", "sub/a.toml")
    data = tomllib.loads(study.text("sub/a.toml"))["data"]
    assert (data["file"], data["date_order"]) == ("../adni.csv", "dmy")
    assert [step["step"] for step in data["steps"]] == ["assay_limits", "time_since_baseline"]
    Path("adni.csv").write_text(re.sub(r"seen,|\d\d/\d\d/\d+,", "", rows))
    study.command("init", "adni.csv")
    assert tomllib.loads(study.text("analysis.toml"))["data"]["steps"][1]["schedule"] == "adni"


# The phone example simulates its recordings first: see test_severity_reports.py.
@pytest.mark.parametrize(
    "example", sorted({p.parent.name for p in EXAMPLES.glob("*/*.toml")} - {"phone"})
)
def test_each_example_goes_to_a_self_contained_report(study, example, monkeypatch):
    monkeypatch.setattr("trajecta.glmm.sampling.r_package_problem", lambda _: "native is quicker")
    result = study.command("run", EXAMPLES / example / "analysis.toml", "--out", "out")
    assert result.exit_code == 0, result.stderr
    page = study.text("out/report.html")
    assert page.count("<article") == len(study.records())
    assert 'src="data:image/png' in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    assert all(f'id="{link}"' in page for link in re.findall(r'href="#(.*?)"', page))
