"""What a recording holds once it is read, whatever its format."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

TASKS = ("voice", "tapping", "gait", "balance", "reaction")
GRAVITY = 9.80665
MAX_SECONDS = 600


@dataclass(frozen=True, eq=False)
class Sound:
    """One channel, with full scale at 1, and its rate in Hz."""

    samples: np.ndarray
    rate: int
    notes: list[str] = field(default_factory=list)
    task: ClassVar[str] = "voice"


@dataclass(frozen=True, eq=False)
class Motion:
    """Rising seconds, and rows of x, y and z in m/s^2 with gravity, for gait or balance."""

    time: np.ndarray
    acceleration: np.ndarray
    task: str
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Touches:
    """Taps, or the touch events that make them up, in time order. What is unknown is NaN."""

    time: np.ndarray
    x: np.ndarray
    y: np.ndarray
    missed: np.ndarray  # 1 where the touch hit no button
    notes: list[str] = field(default_factory=list)
    is_down: np.ndarray | None = None  # where the file says which events begin a tap
    task: ClassVar[str] = "tapping"


@dataclass(frozen=True, eq=False)
class Reactions:
    """Per stimulus, the seconds until the response, or NaN if none came."""

    lags: np.ndarray
    is_press: np.ndarray  # False where the response is to let go
    n_false_starts: float
    notes: list[str] = field(default_factory=list)
    task: ClassVar[str] = "reaction"


Recording = Sound | Motion | Touches | Reactions
