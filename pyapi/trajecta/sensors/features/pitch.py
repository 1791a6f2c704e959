"""Pitch by windowed autocorrelation (Boersma 1993), and the voice's single cycles."""

import numpy as np
from numba import njit
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from trajecta.inference.compiled.linking import SelfContained

RATE = 16_000  # twice what the band needs, so that three points fix a peak
HOP = 160
FLOOR, CEILING = 65.0, 600.0
WINDOW = 2 * int(1.5 * RATE / FLOOR)  # three of the longest periods
_PASS, _STOP = 3200, 3700  # Hz: within what a telephone's 8 kHz holds
_N_CANDIDATES = 6
# Praat's default thresholds and costs.
_SILENCE, _VOICING, _OCTAVE, _OCTAVE_JUMP, _VOICING_CHANGE = 0.03, 0.45, 0.01, 0.35, 0.14


def in_common_band(samples: np.ndarray, rate: int) -> np.ndarray:
    """The sound at ``RATE``, without what only some audio rates could hold."""
    # Whole seconds put every rate's spectrum on the same frequencies.
    seconds = fft.next_fast_len(int(len(samples) / rate + 1.05), real=True)
    centred = (samples - samples.mean()).astype(np.float32, copy=False)
    waves = fft.rfft(centred, seconds * rate, norm="forward")[: _STOP * seconds]
    fading = waves[_PASS * seconds :]
    fading *= np.cos(np.linspace(0, np.pi / 2, len(fading))) ** 2
    waves[: 40 * seconds] *= np.linspace(0, 1, 40 * seconds) ** 2  # rumble and breath on the mic
    return fft.irfft(waves, seconds * RATE, norm="forward")[: len(samples) * RATE // rate]


def track_pitch(sound: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per frame, the pitch in Hz (0 where unvoiced) and the mean square."""
    window = np.hanning(WINDOW // 2 + 2)[1:-1].astype(np.float32)
    frames = sliding_window_view(sound[::2], len(window))[:: HOP // 2]
    padded = np.zeros((len(frames) + 1, 512), np.float32)
    np.multiply(frames, window, out=padded[1:, : len(window)])
    padded[0, : len(window)] = window
    power = np.abs(fft.rfft(padded)) ** 2
    products = fft.irfft(power, 1024)[:, : int(RATE / FLOOR) + 2]
    energy = products[1:, 0] / products[0, 0]
    level = np.sqrt(energy / max(energy.max(), 1e-30))
    return _best_path(products[1:] / products[0], level), energy.astype(float)


def find_cycles(sound: np.ndarray, pitch: np.ndarray) -> np.ndarray:
    """Rows of period (s), amplitude, and correlation with the next cycle; NaN at each break."""
    edges = np.flatnonzero(np.diff(pitch > 0, prepend=False, append=False))
    rows = []
    for first, last in edges.reshape(-1, 2):
        centre, periods = first * HOP + WINDOW // 2, RATE / pitch[first:last]
        rows += [_cycles(sound, centre, periods), np.full((1, 3), np.nan)]
    return np.vstack(rows)


@njit(cache=True, nogil=True, error_model="numpy")
def _top(before: float, at: float, after: float) -> tuple[float, float]:
    """The offset and height of a peak, from a cosine through three points."""
    if at > 0 and -2 * at < before + after < 2 * at:
        turn = np.arccos((before + after) / (2 * at))
        phase = np.arctan((after - before) / (2 * at * np.sin(turn)))
        return phase / turn, at / np.cos(phase)
    return 0.0, at


@njit(cache=True, nogil=True, error_model="numpy")
def _best_path(products: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Candidate 0 of each frame is silence. The others are its highest autocorrelation peaks."""
    n = len(level)
    pitch, score = np.zeros((n, _N_CANDIDATES)), np.zeros((n, _N_CANDIDATES))
    octave, origin = np.zeros((n, _N_CANDIDATES)), np.zeros((n, _N_CANDIDATES))
    for i in range(n):
        r = products[i]
        score[i, 0] = _VOICING + max(0.0, 2 - level[i] * (1 + _VOICING) / _SILENCE)
        for k in range(1, _N_CANDIDATES):
            score[i, k] = -1e9
        for lag in range(int(RATE / CEILING), len(r) - 1):
            if r[lag] > 0.5 * _VOICING * r[0] and r[lag - 1] < r[lag] >= r[lag + 1]:
                offset, height = _top(float(r[lag - 1]), float(r[lag]), float(r[lag + 1]))
                frequency, height = RATE / (lag + offset), height / r[0]
                octaves = np.log2(frequency / CEILING)
                strength = min(height, 1 / height) + _OCTAVE * octaves
                weakest = 1
                for k in range(2, _N_CANDIDATES):
                    if score[i, k] < score[i, weakest]:
                        weakest = k
                if strength > score[i, weakest]:
                    pitch[i, weakest], score[i, weakest] = frequency, strength
                    octave[i, weakest] = octaves
        for k in range(_N_CANDIDATES if i else 0):
            best = -np.inf
            for j in range(_N_CANDIDATES):
                cost = _OCTAVE_JUMP * abs(octave[i, k] - octave[i - 1, j])
                if (j == 0) != (k == 0):
                    cost = _VOICING_CHANGE
                if score[i - 1, j] - cost > best:
                    best, origin[i, k] = score[i - 1, j] - cost, j
            score[i, k] += best
    path, k = np.zeros(n), 0
    for j in range(_N_CANDIDATES):
        if score[n - 1, j] > score[n - 1, k]:
            k = j
    for i in range(n - 1, -1, -1):
        path[i], k = pitch[i, k], int(origin[i, k])
    return path


@njit(cache=True, nogil=True, fastmath=True, pipeline_class=SelfContained)
def _likeness(one: np.ndarray, other: np.ndarray) -> float:
    both, first, second = np.float32(0), np.float32(0), np.float32(0)
    for i in range(len(one)):
        both += one[i] * other[i]
        first += one[i] * one[i]
        second += other[i] * other[i]
    return both / np.sqrt(float(first) * float(second) + 1e-60)


@njit(cache=True, nogil=True, error_model="numpy")
def _cycles(sound: np.ndarray, start: int, periods: np.ndarray) -> np.ndarray:
    """From each cycle's main peak, find the shift at which the next cycle matches it best."""
    end = min(start + len(periods) * HOP, len(sound) - int(1.8 * RATE / FLOOR) - 4)
    rows = np.zeros((int(len(periods) * HOP * CEILING / RATE / 0.7) + 2, 3))
    likeness, n, place, lost = np.zeros(WINDOW), 0, float(start), True
    while place < end and n < len(rows):
        at = int(place + 0.5)
        period = periods[min((at - start) // HOP, len(periods) - 1)]
        half = int(period / 2)
        if lost:
            for i in range(at, at + 2 * half):
                if abs(sound[i]) > abs(sound[at]):
                    at = i
            place, lost = float(at), False
            continue
        shortest, longest = int(0.8 * period), int(1.25 * period) + 1
        cycle, best = sound[at - half : at + half], shortest + 1
        for lag in range(shortest, longest + 1):
            likeness[lag] = _likeness(cycle, sound[at + lag - half : at + lag + half])
            if shortest < lag < longest and likeness[lag] > likeness[best]:
                best = lag
        offset, height = _top(likeness[best - 1], likeness[best], likeness[best + 1])
        if height < 0.3 or abs(offset) > 1:
            rows[n, 0] = rows[n, 1] = rows[n, 2] = np.nan
            n, place, lost = n + 1, place + half, True
            continue
        reach, squares, weights, strongest = 0.2 * period, 0.0, 0.0, at
        for i in range(int(place - reach) + 1, int(place + reach) + 1):
            weight = (1 - ((i - place) / reach) ** 2) ** 4  # close to a squared Hann window
            squares, weights = squares + weight * sound[i] ** 2, weights + weight
        rows[n, 0], rows[n, 1], rows[n, 2] = (
            (best + offset) / RATE,
            np.sqrt(squares / weights),
            height,
        )
        # Small errors add up along a chain of matches, so return to the peak if it slips away.
        for i in range(at - half, at + half):
            if abs(sound[i]) > abs(sound[strongest]):
                strongest = i
        slipped = abs(strongest - place) > reach and sound[strongest] ** 2 > 9 * squares / weights
        n, place = n + 1, (strongest if slipped else place) + best + offset
    return rows[:n]
