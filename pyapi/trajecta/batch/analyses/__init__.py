"""The types of analysis that a file can name.

Each is a module here with ``run(job, ...) -> Results`` and ``TAKERS``, the callables whose
settings ``run`` passes on. The file may set those, and ``run``'s own keywords.
"""

from importlib import import_module
from typing import Any

# The latent-time models share one module. By type: the class, and what it is.
TIMELINES = {
    "course_map": ("CourseMap", "Shared curves, with each patient's own onset and speed"),
    "progression_score": ("ProgressionScore", "One severity score behind all outcomes"),
    "bayesian_score": ("BayesianProgressionScore", "A severity score, with correlated noise"),
    "self_modelling": ("SelfModellingRegression", "Monotone spline curves and time shifts"),
    "latent_time_mixed": ("LatentTimeMixedModel", "Straight lines, time shifts and covariates"),
    "gp_progression": ("GPProgression", "Monotone Gaussian-process curves and time shifts"),
    "network_progression": ("NetworkProgression", "Spread of pathology along a given network"),
    "differential_equation": ("DifferentialEquationModel", "Long curves from short slopes"),
    "sublign": ("SubLign", "Subtypes and delayed entry, by a neural network"),
}
TYPES = {
    "table": "The prepared table itself, to check the steps or to use elsewhere",
    "describe": "The cohort by visit, trends, normality, exclusions and attrition",
    "glmm": "A joint mixed model of several outcomes, with forecasts",
    "discriminant": "Tell known groups apart by the course of their outcomes",
    "impute": "Multiple imputation",
    "update": "A published prediction model, updated with new predictors",
    "ebm": "The order in which biomarkers become abnormal, and each patient's stage",
    "debm": "The same by the discriminative model, with a continuous stage",
    "sustain": "Subtypes, each with its own order of events",
    "tebm": "The order of events and the time between them, from repeat visits",
    **{kind: description for kind, (_, description) in TIMELINES.items()},
    "beta": "A bounded score's course, from patients and published means",
    "severity": "A 0-100 severity score from phone recordings or features, and its validation",
    "compare": "Which of several models forecasts best",
    "trial": "The power and size of a planned trial, by simulation",
    "mmrm": "A finished trial, by the mixed model for repeated measures",
}


def module_of(kind: str) -> Any:
    """Or something like a module, which has ``run`` and ``TAKERS``."""
    if kind in TIMELINES:
        return import_module(f"{__name__}.timeline").TimelineType(*TIMELINES[kind])
    return import_module(f"{__name__}.{kind}")
