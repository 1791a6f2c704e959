import io

import matplotlib.pyplot as plt
import numpy as np
import pytest

import trajecta as tj

NAME = r"cost $\oops$"
VISITS = tj.datasets.simulate_parkinsons(60, random_state=0).rename(columns={"updrs2": NAME})


@pytest.fixture(scope="module")
def model():
    formulas = [f"`{NAME}` ~ month + doi + (1 | id)", "imbalance ~ month + (1 | id)"]
    yield tj.MultivariateGLMM(formulas, time="month", engine="native", random_state=0).fit(VISITS)
    plt.close("all")


def drawn(figure):
    figure.savefig(io.BytesIO())  # would fail if the name were read as TeX
    return figure.axes


def test_spaghetti_draws_each_subject_and_the_proportion():
    lines, share = drawn(
        tj.plots.spaghetti(VISITS, [NAME, "imbalance"], subject="id", time="month")
    )
    assert len(lines.collections[0].get_paths()) == 60
    np.testing.assert_allclose(
        share.lines[0].get_ydata(), VISITS.groupby("month")["imbalance"].mean()
    )


def test_forest_prints_the_estimates(model):
    first, _ = drawn(tj.plots.forest(model))
    assert [label.get_text() for label in first.get_yticklabels()] == ["month", "doi"]
    assert first.texts[1].get_text().startswith(f"{model.summary()['estimate'][NAME + '~doi']:.3g}")


def test_trace_draws_every_chain(model):
    (ax,) = drawn(tj.plots.trace(model, f"sigma({NAME})"))
    np.testing.assert_array_equal([x.get_ydata() for x in ax.lines], model.draws_[f"sigma({NAME})"])


def test_forecast_plot_shows_the_forecast(model):
    history = VISITS[VISITS["id"] == VISITS["id"][0]][:1]
    score, _ = drawn(tj.plots.forecast(model, history, [36, 18], later=VISITS))
    expected = model.forecast(history, [36, 18]).query("outcome == @NAME")["mean"]
    np.testing.assert_array_equal(score.lines[0].get_ydata(), expected[::-1])
    with pytest.raises(tj.DataError, match="at most 12"):
        tj.plots.forecast(model, VISITS, [36])
