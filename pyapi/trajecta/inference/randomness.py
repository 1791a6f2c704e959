"""Seeds."""

import numpy as np
from sklearn.utils import check_random_state

from trajecta.errors import SettingError

RandomState = int | np.random.RandomState | np.random.Generator | None


def generator(random_state: RandomState) -> np.random.Generator:
    """A generator that can spawn others, from whatever scikit-learn takes as ``random_state``."""
    if isinstance(random_state, int | np.integer):
        if random_state < 0:
            raise SettingError(f"random_state must be zero or more, not {random_state}.")
        return np.random.default_rng(random_state)
    if isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state.integers(2**32, size=4))
    return np.random.default_rng(check_random_state(random_state).randint(2**31, size=4))
