"""What would give wrong numbers, or show a patient's cells, unless the run noticed."""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import trajecta as tj
from trajecta.batch.suspects import suspected_codes, value_alerts

TABLE = '[[analysis]]\ntype = "table"\n'
DESCRIBE = '[[analysis]]\ntype = "describe"\n'
CHANGE = '{ step = "change_from_baseline", outcome = "score", target = 24, window = [20, 28] }'


@pytest.fixture
def cohort(study):
    rng, who = np.random.default_rng(0), np.repeat(np.arange(30), 3)
    table = pd.DataFrame({"id": who + 3001, "month": np.tile([0, 12, 24], 30)})
    table["arm"] = np.array(["01", "02", "10"])[who % 3]
    table["country"] = np.array(["NO", "SE"])[who % 2]
    table["age"] = rng.normal(65, 8, 30).round(1)[who]
    table["score"] = (rng.normal(22, 2, 30)[who] + rng.normal(size=90)).round(1)
    table["fell"] = rng.choice(["Yes", "No"], 90)
    table.to_csv("visits.csv", index=False)
    return table


def started(study, table):
    table.to_csv("visits.csv", index=False)
    Path("analysis.toml").unlink(missing_ok=True)
    assert study.command("init", "visits.csv").exit_code == 0
    return study.text("analysis.toml")


@pytest.mark.parametrize(
    "step",
    [
        CHANGE,
        '{ step = "sum_items", items = ["score", "age"], into = "total" }',
        '{ step = "standardise", columns = "score" }',
        '{ step = "resolve_duplicates", rule = "mean" }',
        '{ step = "keep_rows", column = "score", maximum = 25 }',
    ],
)
def test_a_code_that_a_step_hides_is_pointed_out(study, cohort, step):
    study.write(f'{DESCRIBE}columns = ["age"]\nsteps = [{step}]')
    study.run()
    assert study.records()["describe"]["warnings"] == []
    cohort.assign(score=cohort["score"].mask(cohort.index == 2, -4)).to_csv("visits.csv")
    study.run()
    (warning,) = study.records()["describe"]["warnings"]
    assert "'score' holds -4" in warning


@pytest.mark.parametrize(
    ("values", "codes"),
    [([-4, 25], [-4]), ([999], [999]), ([60, 62, 77], []), ([-4, -2.5], []), ([999, 870], [])],
)
def test_codes_among_few_values(values, codes):
    assert suspected_codes(pd.Series(values)) == codes


@pytest.mark.parametrize(
    ("values", "alerted"),
    [
        ([f"{kg} kg" for kg in range(60, 66)], True),
        (["0 mg", "10 mg", "20 mg"], False),
        (["1", "2", "3a", "3b", "4"], False),
        (["01", "02", "03", "04", "05"], False),
    ],
)
def test_measurements_that_count_as_categories(tmp_path, values, alerted):
    pd.DataFrame({"id": range(len(values)), "x": values}).to_csv(tmp_path / "x.csv", index=False)
    table = tj.read_table(tmp_path / "x.csv")
    assert bool(value_alerts(table, ["x"])) == alerted
    assert not alerted or table.attrs["notes"][0].startswith("Kept as text")


@pytest.mark.parametrize("values", [["(2)", "(1)", "0"], ["2-", "1-", "0"], ["6 kg", "7 kg", "8"]])
def test_measurements_as_text_stop_a_model(study, cohort, values):
    cohort.assign(x=np.array(values)[cohort["id"] % 3]).to_csv("visits.csv", index=False)
    study.write('[[analysis]]\ntype = "glmm"\nformulas = ["score ~ month + x + (1 | id)"]')
    assert study.run().exit_code == 1
    assert "'x' has 60 non-numeric" in study.text("out/errors.txt")


def test_site_codes_are_imputed_as_categories(study, cohort):
    cohort.assign(arm=cohort["arm"][6:]).to_csv("visits.csv", index=False)
    study.write('[[analysis]]\ntype = "impute"\nengine = "native"\nn_imputations = 2')
    assert study.run().exit_code == 0
    assert set(pd.read_csv("out/impute/completed.csv", dtype=str)["arm"]) == {"01", "02", "10"}


def test_new_patients_whose_columns_are_typed_differently(study, cohort):
    formulas = ["score ~ month + C(arm) + country + (1 | id)", "fell ~ month + (1 | id)"]
    model = tj.MultivariateGLMM(formulas, time="month", engine="native", random_state=1)
    model.fit(cohort).save("m")

    def forecast(row, names="id,month,arm,country,score,fell"):
        Path("new.csv").write_text(f"{names}\n{row}\n")
        return study.command("forecast", "m", "new.csv", "--at", 24, "--out", "f.csv")

    assert forecast("7,0,2,NO,25,Y").stderr == ""
    patient = pd.DataFrame([[7, 0, "02", "NO", 65, 25, "Yes"]], columns=cohort.columns)
    np.testing.assert_allclose(pd.read_csv("f.csv")["mean"], model.forecast(patient, [24])["mean"])
    assert forecast("7,0,3,NO,25,Y").exit_code == 1
    assert "'score' holds -4" in forecast("7,0,2,NO,-4,Y").stderr
    assert (
        "no column 'score'" in forecast("7,0,2,NO,25,Y", "id,month,arm,country,Score,fell").stderr
    )

    study.write(
        f'[[analysis]]\ntype = "glmm"\nengine = "native"\nformulas = ["{formulas[0]}"]\n'
        'forecast = { at = [24], data = "new.csv" }'
    )
    forecast("7,0,02,SE,-4,Y")
    study.run()
    assert "In new.csv: Column 'score' holds -4" in study.records()["glmm"]["warnings"][-1]


def test_a_forecast_does_not_replace_a_joined_table(study, cohort):
    Path("more.csv").write_text("id,x\n3001,1\n")
    study.write('steps = [{ step = "join", other = "more.csv", on = "id" }]')
    result = study.command("forecast", "m", "analysis.toml", "--out", "more.csv")
    assert "is an input" in result.stderr


def test_an_analysis_cannot_read_results_that_the_run_replaces(study):
    study.write(f'{DESCRIBE}data = "out/table/table.csv"\n{TABLE}')
    result = study.run()
    assert result.exit_code == 2
    assert "this run replaces" in result.stderr


def test_the_folder_of_a_renamed_analysis_is_pointed_out(study):
    study.write(TABLE)
    study.run()
    assert "out of date" not in study.text("out/report.html")
    study.write(f'{TABLE}name = "new"')
    study.run()
    assert "The folder table is from an analysis" in study.text("out/report.html")


def test_one_row_per_patient_has_no_visits_or_attrition(study, cohort):
    late = cohort["month"].mask((cohort["month"] == 24) & (cohort["id"] < 3011), 27)
    cohort.assign(month=late).to_csv("visits.csv", index=False)
    study.write(DESCRIBE + 'steps = [{ step = "visit_in_window", target = 24, window = [20, 28] }]')
    study.run()
    assert list(pd.read_csv("out/describe/table_1.csv")) == ["variable", "All (N = 30)"]
    assert not Path("out/describe/attrition.csv").exists()


def test_imputation_plots_name_no_remark_about_a_patient(study, cohort, monkeypatch):
    plotted, draw = [], tj.plots.imputed
    monkeypatch.setattr(tj.plots, "imputed", lambda *a: plotted.extend(a[1]) or draw(*a))
    remarks = pd.Series({3: "rang Mrs Dupont", 9: "fine", 19: "fine"})
    cohort = cohort.drop(columns="arm")
    cohort.assign(remark=remarks, fell=cohort["fell"][5:]).to_csv("visits.csv", index=False)
    study.write('[[analysis]]\ntype = "impute"\nengine = "native"\nn_imputations = 2')
    assert study.run().exit_code == 0
    assert plotted == ["fell"]


def test_a_starting_file_quotes_codes_but_no_remarks(study, cohort):
    score = cohort["score"].astype(object)
    score[[1, 4]] = "UNK", "Mrs Dupont refused"
    text = started(study, cohort.assign(score=score))
    assert '# missing."score" = ["UNK"]' in text
    assert "first in row 6" in text
    assert "Dupont" not in text


def test_init_takes_no_arm_for_the_id_and_no_measurement_for_the_time(study, cohort):
    assert "subject" not in tomllib.loads(started(study, cohort[["arm", "score"]]))
    seen = pd.Timestamp("2015-01-20") + pd.to_timedelta(cohort["month"] * 30, "D")
    table = cohort[["arm", "id"]].assign(REC_ID=cohort.index[::-1] * 7 % 90, seen=seen)
    table = table.rename(columns={"id": "Nr"}).assign(**{"walk time": cohort["score"]})
    written = tomllib.loads(started(study, table))
    assert written["analysis"][1]["formulas"] == ["`walk time` ~ month + (1 + month | Nr)"]


def test_init_offers_what_serial_dates_and_repeated_visits_need(study, cohort):
    serial = cohort.assign(visit_date=42000 + 30 * cohort["month"]).drop(columns="month")
    text = started(study, serial)
    assert "time" not in tomllib.loads(text)
    assert '# date_format."visit_date" = "excel"' in text
    assert "# 3 row(s) repeat a patient's visit" in started(study, pd.concat([cohort, cohort[:3]]))


def test_resolving_duplicates_keeps_the_visits(study, cohort):
    pd.concat([cohort, cohort[:3].assign(score=1)]).to_csv("visits.csv", index=False)
    step = 'step = "resolve_duplicates", rule = "first"'
    for settings, n_rows in ((step, 90), (f"{step}, time = []", 30)):
        study.write(f"{TABLE}steps = [{{ {settings} }}]")
        study.run()
        assert len(pd.read_csv("out/table/table.csv")) == n_rows
    cohort.rename(columns={"month": "visit"}).to_csv("visits.csv", index=False)
    study.write(f"{TABLE}steps = [{{ {step} }}]")
    assert "no column 'month' yet" in study.run().stderr


@pytest.mark.parametrize("cell", ["UNK", "(2)", "2-", "60.4 kg"])
def test_a_measurement_left_out_of_table_1_is_pointed_out(study, cohort, cell):
    cohort.assign(score=[cell, *cohort["score"][1:]]).to_csv("visits.csv", index=False)
    study.write(DESCRIBE)
    study.run()
    (warning,) = study.records()["describe"]["warnings"]
    assert "'score' is not described" in warning
