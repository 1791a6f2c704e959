"""Figures. Each function returns a matplotlib Figure."""

from trajecta.plots.classes import class_probabilities, class_trajectories, group_probabilities
from trajecta.plots.enrichment import enrichment
from trajecta.plots.estimates import forest, trace
from trajecta.plots.events import cvic, densities, event_timeline, positional_variance, stages
from trajecta.plots.imputation import imputation_trace, imputed, missingness
from trajecta.plots.league import league
from trajecta.plots.patients import forecast, spaghetti
from trajecta.plots.predictions import calibration, prediction_errors
from trajecta.plots.predictive import predictive_check
from trajecta.plots.probabilities import event_probability, level_probabilities
from trajecta.plots.severity import clinic_agreement, severity
from trajecta.plots.timeline import timeline
from trajecta.plots.trials import arm_means, power_curve

__all__ = [
    "arm_means",
    "calibration",
    "class_probabilities",
    "class_trajectories",
    "clinic_agreement",
    "cvic",
    "densities",
    "enrichment",
    "event_probability",
    "event_timeline",
    "forecast",
    "forest",
    "group_probabilities",
    "imputation_trace",
    "imputed",
    "league",
    "level_probabilities",
    "missingness",
    "positional_variance",
    "power_curve",
    "prediction_errors",
    "predictive_check",
    "severity",
    "spaghetti",
    "stages",
    "timeline",
    "trace",
]
