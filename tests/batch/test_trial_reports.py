import io

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import trajecta as tj
from trajecta.trials import DiseaseModifying, Parallel, Symptomatic, Treatment

TRIAL = '[[analysis]]\ntype = "trial"\n'
DESIGN = "design.visits = [12, 24]\ndesign.arms.placebo = []\n"
FORMULA = "updrs2 ~ month + (1 + month | id)"


def test_a_trial_needs_no_data_and_gives_the_numbers_of_the_api(study):
    drug = 'design.arms."<b>" = ["donepezil", { effect = 2, et50 = 3, start = 6 }]\n'
    settings = 'progression = "camd"\npower = 0.8\nn_trials = 100\nentry.mmse = [18, 24]\n'
    study.write(TRIAL + DESIGN + drug + settings, head="")
    assert (result := study.run()).exit_code == 0, result.stderr
    taken = ["donepezil", Treatment(Symptomatic(2, et50=3), start=6)]
    design = Parallel({"placebo": None, "<b>": taken}, [12, 24])
    trials = tj.TrialSimulator(
        tj.BetaProgression.camd(), design, entry={"mmse": (18, 24)}, random_state=1
    )
    size = trials.sample_size(0.8, 100).n_patients
    assert pd.read_csv("out/trial/sample_size.csv")["n_patients"].tolist() == [size]
    written = pd.read_csv("out/trial/power.csv").query("n_patients == @size")
    assert_allclose(written["bias"], trials.power(size, 100)["bias"])
    page = study.text("out/report.html")
    assert f"randomise {size} patients" in page and "&lt;b&gt;" in page


def test_a_model_fitted_in_the_file_and_the_same_one_saved_give_the_same_trials(study, visits):
    rest = DESIGN + "design.arms.drug.share = 0.5\nn_patients = 100\nn_trials = 20\ndropout = 0.2\n"
    model = f'progression = {{ type = "glmm", formulas = ["{FORMULA}"], engine = "native" }}\n'
    study.write(TRIAL + model + rest + 'worse = "higher"')
    assert (result := study.run()).exit_code == 0, result.stderr
    study.write(TRIAL + 'progression = "out/trial/model.trajecta"\n' + rest + 'worse = "higher"')
    assert (result := study.run(out="again")).exit_code == 0, result.stderr
    design = Parallel({"placebo": None, "drug": DiseaseModifying(0.5)}, [12, 24])
    settings = {"patients": visits, "dropout": 0.2, "worse": "higher", "random_state": 1}
    expected = tj.TrialSimulator(tj.load("out/trial/model.trajecta"), design, **settings)
    for folder in ("out", "again"):
        written = pd.read_csv(f"{folder}/trial/power.csv")
        assert_allclose(written["bias"], expected.power(100, 20)["bias"])


def test_the_published_model_takes_each_patient_once_under_the_files_own_names(study):
    visits = tj.datasets.simulate_alzheimers(1, 40, 1, random_state=1)[0]
    visits.rename(columns={"id": "RID", "week": "day"}).to_csv("visits.csv", index=False)
    rest = 'design.arms.drug = "donepezil"\nprogression = "camd"\nn_patients = 40\nn_trials = 5'
    head = 'subject = "RID"\ntime = "day"\n[data]\nfile = "visits.csv"\n'
    study.write(TRIAL + DESIGN + rest, head=head)
    assert (result := study.run()).exit_code == 0, result.stderr
    assert "from 40 of the 40 given" in study.text("out/report.html")


@pytest.mark.parametrize(
    ("design", "message"),
    [
        (DESIGN + "design.arms.drug.share = 40", "share is a fraction"),
        (DESIGN + "design.arms.drug.dose = 5", "Give one of"),
        (DESIGN + "design.arms.drug = { effect = 1, onset = 2 }", "onset"),
        ('design = { type = "delayed_start", drug = "x", visits = [1, 2], switch = 2 }', "switch"),
        ('design = { type = "factorial" }', "factorial"),
    ],
)
def test_an_impossible_design_is_refused_before_anything_runs(study, design, message):
    study.write(TRIAL + 'progression = "camd"\nn_patients = 100\n' + design, head="")
    result = study.run()
    assert result.exit_code == 2 and message in " ".join(result.stderr.split())


def test_a_finished_trial_is_analysed_and_its_model_predicts(study, visits):
    table = visits.query("month > 0").assign(arm=lambda rows: pd.factorize(rows["id"])[0] % 2)
    table.to_csv("visits.csv", index=False)
    study.write('[[analysis]]\ntype = "mmrm"\nformula = "updrs2 ~ age + arm * month"')
    assert (result := study.run()).exit_code == 0, result.stderr
    model = tj.MMRM("updrs2 ~ age + arm * month", visit="month").fit(table)
    assert_allclose(pd.read_csv("out/mmrm/differences.csv")["sd"], model.differences()["sd"])
    printed = study.command("forecast", "out/mmrm/model.trajecta", "visits.csv").stdout
    assert_allclose(pd.read_csv(io.StringIO(printed))["mean"], model.predict(table)["mean"])
