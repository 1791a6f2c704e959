"""The score as the outcome of a longitudinal model: python progression.py SCORES.csv."""

import sys

import trajecta as tj


def fit_progression(path):
    scores = tj.read_table(path)
    scores = tj.shaping.time_since_baseline(scores, subject="id", column="time", unit="weeks")
    # Each morning's first assessment comes before the dose, so medication does not blur the trend.
    mornings = scores.sort_values("time").groupby(["id", scores["time"].dt.date]).head(1)
    model = tj.MultivariateGLMM(["score ~ week + (1 | id)"], time="week", random_state=1)
    return model.fit(mornings), mornings


if __name__ == "__main__":
    model, mornings = fit_progression(sys.argv[1])
    print(model.summary())  # the simulated patients do not progress: the slope is near zero
    print(model.forecast(mornings, at=[1]).head())
