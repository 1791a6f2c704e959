"""Example cohorts: one real, one simulated with known parameters."""

from trajecta.datasets.parkinsons import PARKINSONS_FORMULAS, parkinsons_truth, simulate_parkinsons
from trajecta.datasets.pbc import PBC_CREDIT, load_pbc, load_pbc910

__all__ = [
    "PARKINSONS_FORMULAS",
    "PBC_CREDIT",
    "load_pbc",
    "load_pbc910",
    "parkinsons_truth",
    "simulate_parkinsons",
]
