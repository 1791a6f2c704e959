"""Latent-time models and their comparison, from an analysis file to reports and forecasts."""

import html
import io
import re

import flexible_cohorts as cohorts
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import trajecta as tj
from trajecta.batch.analyses import TIMELINES
from trajecta.batch.analysis_file import read_analysis_file
from trajecta.timelines.base import Timeline

HEAD = 'subject = "who"\ntime = "year"\ndata.file = "visits.csv"\n'
OUTCOMES = ["marker", "score"]
MODEL = tj.DifferentialEquationModel(OUTCOMES, subject="who", time="year", random_state=1)


@pytest.fixture
def visits():
    table = cohorts.shifted_cohort(cohorts.two_logistics, 40, 1).round(3)
    return table.assign(who="patient" + table.pop("id").astype(str), year=table.pop("time"))


def test_a_timeline_is_reported_without_names_and_applied_to_new_patients(study, visits):
    untimed = pd.DataFrame({"who": ["patient99"], "score": [20.0]})
    pd.concat([visits, untimed]).to_csv("visits.csv", index=False)
    study.write(
        '[[analysis]]\nname = "a"\ntype = "differential_equation"\n'
        f"outcomes = {OUTCOMES}\nforecast.ahead = [2]\nreach.score = 15\n",
        HEAD,
    )
    assert study.run().exit_code == 0
    report = html.unescape(re.sub(r"base64,[^\"]*", "", study.text("out/report.html")))
    assert not re.search(r"patient\d", report)
    for words in ("left out for a missing time", "1 patient(s) have no forecast", "score of 15"):
        assert words in report
    model = MODEL.fit(visits)
    stages = pd.read_csv("out/a/stages.csv")["stage"]
    np.testing.assert_allclose(stages, model.stage(visits)["stage"], atol=1e-6)

    visits[:10].to_csv("new.csv", index=False)
    printed = study.command("forecast", "out/a/model.trajecta", "new.csv", "--ahead", "2").stdout
    found = pd.read_csv(io.StringIO(printed))
    np.testing.assert_allclose(found["mean"], model.forecast(visits[:10], [6])["mean"])
    np.testing.assert_allclose(found["stage"], np.repeat(stages[[4, 9]] + 2, 2), atol=0.02)


def test_a_comparison_gives_the_numbers_of_the_api(study, visits):
    study.write(
        '[[analysis]]\ntype = "compare"\nn_folds = 3\nhistory_visits = 2\nhorizons = [2]\n'
        "n_draws = 20\nn_resamples = 100\nensemble = false\n"
        f'models.rates = {{ type = "differential_equation", outcomes = {OUTCOMES} }}\n',
        HEAD,
    )
    assert study.run().exit_code == 0
    settings = {"n_folds": 3, "history_visits": 2, "horizons": [2], "n_draws": 20}
    league = tj.compare_forecasters(
        {"rates": MODEL}, visits, ensemble=False, n_resamples=100, random_state=1, **settings
    )
    np.testing.assert_allclose(pd.read_csv("out/compare/scores.csv")["mae"], league.scores["mae"])
    assert "score: “rates” missed by least" in html.unescape(study.text("out/report.html"))
    ax = tj.plots.league(league).axes[0]
    gains = league.differences.query("outcome == 'marker' and horizon == 'all' and metric == 'mae'")
    np.testing.assert_allclose(ax.collections[1].get_offsets()[:, 0], np.sort(gains["gain"])[::-1])
    plt.close("all")


def test_every_latent_time_model_has_a_type_and_can_be_compared(study):
    kinds = {name for name in tj.__all__ if Timeline in getattr(getattr(tj, name), "__mro__", ())}
    assert {name for name, _ in TIMELINES.values()} == kinds
    text, models = "", ""
    for kind in TIMELINES:
        lines = [f'type = "{kind}"', f"outcomes = {OUTCOMES}", "ranges.score = [30, 0]"]
        lines += ["network.marker.score = 1"] * (kind == "network_progression")
        text += "[[analysis]]\n" + "\n".join(lines) + "\n"
        models += f"models.{kind} = {{ {', '.join(lines)} }}\n"
    study.write(f'{text}[[analysis]]\ntype = "compare"\n{models}', HEAD)
    read = read_analysis_file(study.folder / "analysis.toml").analyses[-1].settings["models"]
    assert {type(model).__name__ for model in read.by_name.values()} == kinds
    assert {(model.subject, model.time) for model in read.by_name.values()} == {("who", "year")}


def test_a_misspelt_setting_of_a_compared_model_stops_the_run_early(study):
    study.write(
        '[[analysis]]\ntype = "compare"\nmodels.a = { type = "course_map", outcome = "x" }', HEAD
    )
    result = study.run()
    assert result.exit_code == 2
    assert "Did you mean 'outcomes'" in " ".join(result.stderr.split())


def test_the_figures_draw_patients_at_their_stages_and_on_their_own_scale(visits):
    model = MODEL.fit(visits)
    points = tj.plots.timeline(model, visits).axes[1].collections[1].get_offsets()
    expected = pd.concat([model.stage(visits)["stage"], visits["score"]], axis=1)
    np.testing.assert_allclose(points, expected.sort_values("stage"))
    ax = tj.plots.forecast(model, visits[:3], [3, 4]).axes[1]
    np.testing.assert_allclose(ax.collections[-1].get_offsets(), visits[["year", "score"]][:3])
    plt.close("all")
