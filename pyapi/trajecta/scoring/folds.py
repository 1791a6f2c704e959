"""Folds that never split a subject."""

import numpy as np

from trajecta.errors import SettingError


def subject_folds(subject: np.ndarray, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold, given subject codes from 0. Folds differ by at most one subject in size."""
    n_subjects = int(subject.max()) + 1
    if not isinstance(n_folds, int | np.integer) or not 2 <= n_folds <= n_subjects:
        raise SettingError(
            f"n_folds must be from 2 to the number of subjects, {n_subjects}, not {n_folds!r}."
        )
    return (rng.permutation(n_subjects) % n_folds)[subject]
