"""Trials: treatments and designs to simulate, and the model that analyses them."""

from trajecta.trials.designs import Crossover, DelayedStart, Parallel
from trajecta.trials.treatments import DiseaseModifying, Symptomatic, Treatment

__all__ = ["Crossover", "DelayedStart", "DiseaseModifying", "Parallel", "Symptomatic", "Treatment"]
