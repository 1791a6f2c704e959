"""Example cohorts: one real, the others simulated."""

from trajecta.datasets.alzheimers import simulate_alzheimers
from trajecta.datasets.cadasil import CADASIL_FORMULA, simulate_cadasil
from trajecta.datasets.dementia import dementia_curves, simulate_dementia
from trajecta.datasets.events import simulate_events, simulate_z_scores
from trajecta.datasets.parkinsons import PARKINSONS_FORMULAS, parkinsons_truth, simulate_parkinsons
from trajecta.datasets.pbc import PBC_CREDIT, load_pbc, load_pbc910
from trajecta.datasets.recordings import simulate_recordings

__all__ = [
    "CADASIL_FORMULA",
    "PARKINSONS_FORMULAS",
    "PBC_CREDIT",
    "dementia_curves",
    "load_pbc",
    "load_pbc910",
    "parkinsons_truth",
    "simulate_alzheimers",
    "simulate_cadasil",
    "simulate_dementia",
    "simulate_events",
    "simulate_parkinsons",
    "simulate_recordings",
    "simulate_z_scores",
]
