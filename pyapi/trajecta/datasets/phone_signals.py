"""Raw phone signals with known properties. Each function draws one recording."""

import numpy as np
from scipy import fft
from scipy.spatial.transform import Rotation

from trajecta.sensors.recordings.signals import GRAVITY

_FORMANTS = ((730, 160), (1090, 180), (2440, 250))  # of /a/: centre and bandwidth in Hz


def vowel(
    rng: np.random.Generator,
    *,
    seconds: float,
    rate: int,
    pitch: float,
    jitter: float,
    shimmer: float,
    hnr: float,
    tremor: float = 0,
    fading: float = 0,
) -> np.ndarray:
    """Pulses ringing in a vocal tract, with a root mean square of 1.

    ``jitter`` and ``shimmer`` are the local measures in percent, ``hnr`` is for the added noise in
    dB, ``tremor`` is in semitones at 5 Hz, and ``fading`` in dB per second.
    """
    n = int(seconds * pitch * 1.2)
    # The mean absolute difference of two standard normals is 2 / sqrt(pi).
    period_noise, size_noise = rng.standard_normal((2, n)) * np.sqrt(np.pi) / 200
    wobble = 2 ** (tremor / 12 * np.sin(2 * np.pi * 5 * np.arange(n) / pitch))
    onsets = np.cumsum((1 + jitter * period_noise) / (pitch * wobble))
    sizes = (1 + shimmer * size_noise) * 10 ** (-fading * onsets / 20)
    places = np.ceil(onsets * rate).astype(int)[:, None] + np.arange(int(0.015 * rate))
    age = (places / rate - onsets[:, None]).astype(np.float32)
    ring = sum(
        np.exp(-np.pi * width * age) * np.sin(2 * np.pi * centre * age) / (1 + k) ** 1.5
        for k, (centre, width) in enumerate(_FORMANTS)
    )
    ring *= 1 - np.exp(-((age * 2000) ** 2))  # a soft onset, which a low rate can hold
    length = int(seconds * rate)
    sound = np.bincount(places.ravel(), (sizes[:, None] * ring).ravel(), length)[:length]
    return sound / sound.std() + _noise(rng, length, rate, 3000) * 10 ** (-hnr / 20)


def sensor_clock(rng: np.random.Generator, seconds: float, rate: float) -> np.ndarray:
    """Uneven times, with one sample in a hundred lost."""
    n = int(seconds * rate)
    return ((np.arange(n) + rng.uniform(0, 0.4, n)) / rate)[rng.random(n) > 0.01]


def walk(
    rng: np.random.Generator,
    time: np.ndarray,
    *,
    cadence: float,
    step_cv: float,
    bounce: float,
    asymmetry: float = 0,
) -> np.ndarray:
    """Forward, sideways and upward acceleration. ``bounce`` is in m/s^2, and the rest percent."""
    n = int(time[-1] * cadence / 40) + 4
    steps = 1 + step_cv / 100 * rng.standard_normal(n) + asymmetry / 200 * (-1) ** np.arange(n)
    strikes = (np.cumsum(steps) - 1.5 - rng.random()) * 60 / cadence
    phase = 2 * np.pi * np.interp(time, strikes, np.arange(n))
    size = bounce * np.interp(time, strikes, 1 + step_cv / 50 * rng.standard_normal(n))
    forward = 0.6 * np.sin(phase + 0.6) + 0.2 * np.sin(2 * phase)
    upward = np.cos(phase) + 0.35 * np.cos(2 * phase) + 0.15 * np.cos(3 * phase)
    return (size * [forward, 0.4 * np.sin(phase / 2), upward]).T


def stand(
    rng: np.random.Generator, time: np.ndarray, *, sway: float, tremor: float, frequency: float
) -> np.ndarray:
    """Slow horizontal sway and a tremor, each given as a root mean square in m/s^2."""
    grid = np.arange(int(time[-1] * 25) + 2) / 25
    slow = [np.interp(time, grid, _noise(rng, len(grid), 25, 1)) for _ in range(2)]
    direction = Rotation.random(None, rng).apply([1, 0, 0])
    shaking = np.sqrt(2) * tremor * np.sin(2 * np.pi * (frequency * time + rng.random()))
    return sway * np.column_stack([0.8 * slow[0], 0.6 * slow[1], 0 * time]) + np.outer(
        shaking, direction
    )


def as_sensed(
    rng: np.random.Generator, movement: np.ndarray, orientation: Rotation, noise: float
) -> np.ndarray:
    """What a phone at this orientation reports, in m/s^2."""
    upright = movement + np.array([0, 0, GRAVITY])
    return orientation.apply(upright) + noise * rng.standard_normal(movement.shape)


def taps(
    rng: np.random.Generator,
    *,
    seconds: float,
    interval: float,
    cv: float,
    fatigue: float,
    scatter: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Times, and places about targets at x = -0.5 and 0.5. Intervals grow by ``fatigue`` %."""
    n = max(2, int(seconds / interval))
    slowing = 1 + fatigue / 100 * np.linspace(-0.5, 0.5, n)
    time = np.cumsum(interval * slowing * rng.lognormal(-((cv / 100) ** 2) / 2, cv / 100, n))
    places = scatter * rng.standard_normal((n, 2))
    places[:, 0] += np.arange(n) % 2 - 0.5
    return time, places


def reactions(rng: np.random.Generator, *, n: int, lag: float, cv: float) -> np.ndarray:
    """Rows of time, visible and pressed, as a button shows and hides. ``lag`` is the median."""
    lags = lag * rng.lognormal(0, cv / 100, n)
    changes = np.cumsum(rng.integers(1, 4, n) + np.append(0, np.floor(lags[:-1])))
    visible = 1 - np.arange(n) % 2
    rows = [[changes, visible, np.full(n, np.nan)], [changes + lags, visible, visible]]
    return np.transpose(rows, (2, 0, 1)).reshape(-1, 3)


def _noise(rng: np.random.Generator, n: int, rate: float, below: float) -> np.ndarray:
    """With a variance of 1, all of it below this frequency."""
    size = fft.next_fast_len(n, real=True)
    real, imaginary = rng.standard_normal((2, int(below * size / rate)))
    noise = fft.irfft(real + 1j * imaginary, size)[:n]
    return (noise - noise.mean()) / noise.std()
