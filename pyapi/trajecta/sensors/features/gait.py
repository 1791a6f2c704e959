"""Steps, and how regular they are."""

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks

from trajecta.errors import DataError
from trajecta.sensors.features import motion
from trajecta.sensors.features.resampling import RATE, evenly_sampled
from trajecta.sensors.features.spectra import Spectrum, band_pass
from trajecta.sensors.features.statistics import Catalogue, Values, slope, vertex
from trajecta.sensors.recordings.signals import Motion

_GRAVITY_BELOW = 0.25  # Hz
_STEP_BAND = (0.6, 3.6)  # Hz: anything faster is a tremor
_USUAL_STEP, _STEP_SPREAD = 1.7, 0.4  # Hz, and an SD of the logarithm
_LEAST_STEP, _LEAST_STEPS = 0.08, 6  # m/s^2, and a count
_FAINT_RHYTHM = 0.3
_CHANCE_CV = 0.2  # the peaks of filtered noise are at least this uneven

CATALOGUE: Catalogue = {
    "step_count": ("steps", "Steps detected"),
    "cadence": ("steps/min", "Steps per minute, outside pauses"),
    "cadence_trend": ("%/s", "Change in cadence over the walk"),
    "step_time": ("s", "Mean time from one step to the next"),
    "step_time_cv": ("%", "Coefficient of variation of step time"),
    "stride_time": ("s", "Mean time of two steps"),
    "stride_time_cv": ("%", "Coefficient of variation of stride time"),
    "step_asymmetry": ("%", "Difference between alternate step times, over their mean"),
    "step_regularity": ("1", "Autocorrelation of vertical acceleration at one step"),
    "stride_regularity": ("1", "Autocorrelation of vertical acceleration at one stride"),
    "step_symmetry": ("1", "Step regularity over stride regularity"),
    "step_amplitude": ("m/s^2", "Mean peak of vertical acceleration at the step frequency"),
    "step_amplitude_cv": ("%", "Coefficient of variation of that peak"),
    "step_bounce": ("m", "Rise and fall of the phone in a step, which grows with stride length"),
    "pause_share": ("1", "Share of the walk spent in gaps of over 1.6 usual steps"),
    "freeze_index": ("1", "Vertical power in 3-8 Hz over that in 0.5-3 Hz"),
} | motion.CATALOGUE


def measure(recording: Motion, notes: list[str]) -> Values:
    acceleration = _walking_part(evenly_sampled(recording, notes), notes)
    axes = motion.body_axes(acceleration, band_pass(acceleration, RATE, 0, _GRAVITY_BELOW))
    found, spectrum = motion.common_features(axes)
    times, heights = _steps(axes[0], _step_frequency(spectrum))
    steps = np.diff(times)
    walking = steps < 1.6 * np.median(steps)
    paired = walking[1:] & walking[:-1]
    if paired.sum() < 3:
        raise _no_walk()
    step, strides = steps[walking].mean(), (steps[1:] + steps[:-1])[paired]
    # Signed within each unbroken run, since a pause loses track of which foot is which.
    alternating = (np.diff(steps) * (-1) ** np.arange(len(paired)))[paired]
    difference = np.abs(np.bincount(np.cumsum(~paired)[paired], alternating)).sum() / paired.sum()
    of_step, of_stride = _regularity(axes[0], step)
    power, step_cv = spectrum.power[0], steps[walking].std(ddof=1) / step
    found |= {
        "step_regularity": of_step,
        "stride_regularity": of_stride,
        "freeze_index": power[spectrum.band(3, 8)].sum() / power[spectrum.band(0.5, 3)].sum(),
    }
    if max(of_step, of_stride) < _FAINT_RHYTHM:
        if step_cv > _CHANCE_CV:
            notes.append("The movement has no steady rhythm, so it gives no steps or cadence.")
            return found
        notes.append("The walk's rhythm is faint, so its steps are uncertain.")
    return found | {
        "step_count": len(times),
        "cadence": 60 / step,
        "cadence_trend": -100 * slope(times[1:-1][paired], strides) / strides.mean(),
        "step_time": step,
        "step_time_cv": 100 * step_cv,
        "stride_time": strides.mean(),
        "stride_time_cv": 100 * strides.std(ddof=1) / strides.mean(),
        "step_asymmetry": 100 * difference / step,
        "step_symmetry": of_step / of_stride if of_stride > 0.1 else np.nan,
        "step_amplitude": heights.mean(),
        "step_amplitude_cv": 100 * heights.std(ddof=1) / heights.mean(),
        "step_bounce": 2 * heights.mean() * (step / (2 * np.pi)) ** 2,
        "pause_share": steps[~walking].sum() / steps.sum(),
    }


def _no_walk() -> DataError:
    return DataError(f"No walking was found: there are fewer than {_LEAST_STEPS} regular steps.")


def _walking_part(acceleration: np.ndarray, notes: list[str]) -> np.ndarray:
    """Without the ends in which the person stands, or the phone is not yet in its place."""
    means, movement = motion.blocks(acceleration)
    moving = movement > 0.25 * np.sort(movement)[-min(8, len(movement))]
    moving[1:-1] |= moving[:-2] & moving[2:]  # a slow walk is quiet between its heel strikes
    usual = means[:, moving].sum(axis=1)
    in_place = usual @ means > 0.7 * np.linalg.norm(usual) * np.linalg.norm(means, axis=0)
    good = moving & in_place
    lasting = np.flatnonzero(good[:-2] & good[1:-1] & good[2:])
    if not len(lasting):
        raise _no_walk()
    start, end = int(lasting[0]), len(good) - 3 - int(lasting[-1])
    return motion.trimmed(acceleration, start, end, "standing or handling", notes)


def _step_frequency(spectrum: Spectrum) -> float:
    """The stride and the heel strikes make peaks at half and twice it, so favour usual cadences."""
    band = spectrum.band(*_STEP_BAND)
    frequency = spectrum.frequency[band]
    power = gaussian_filter1d(spectrum.power[0, : 2 * band.stop], 0.06 / spectrum.step)[band]
    weight = np.exp(-0.5 * (np.log(frequency / _USUAL_STEP) / _STEP_SPREAD) ** 2)
    peaks = find_peaks(power)[0]
    if not len(peaks):
        raise _no_walk()
    best = float(frequency[peaks[(power * weight)[peaks].argmax()]])
    # With no step near it, what passes the filter around this frequency is the edge of a tremor.
    near = spectrum.band(0.75 * best, min(1.25 * best, _STEP_BAND[1]))
    if 2 * spectrum.power[0, near].sum() < _LEAST_STEP**2:
        raise _no_walk()
    return best


def _steps(vertical: np.ndarray, frequency: float) -> tuple[np.ndarray, np.ndarray]:
    """Each step's time and height."""
    wave = band_pass(vertical, RATE, 0.5 * frequency, 1.6 * frequency)
    least = max(_LEAST_STEP, 0.25 * np.sqrt(2) * wave.std())
    peaks = find_peaks(wave, height=least, distance=0.55 * RATE / frequency)[0]
    # The filter bends the wave near its ends.
    margin = 0.5 * RATE / frequency
    peaks = peaks[(peaks > margin) & (peaks < len(wave) - 1 - margin)]
    if len(peaks) < _LEAST_STEPS:
        raise _no_walk()
    return _aligned(vertical, peaks, RATE / frequency) / RATE, wave[peaks]


def _aligned(vertical: np.ndarray, peaks: np.ndarray, period: float) -> np.ndarray:
    """Where each step's jerk best matches the mean step's.

    Jerk stresses the heel strike. The filtered wave alone evens out the steps' times, and is
    shifted by the swing of the leg that carries the phone.
    """
    half, reach = int(0.3 * period), max(1, int(0.17 * period))
    jerk, window = np.gradient(vertical), np.hanning(2 * half + 3)[1:-1]
    nearby, best = peaks[:, None] + np.arange(-reach, reach + 1), peaks
    for _ in range(3):
        shape = jerk[best[:, None] + np.arange(-half, half + 1)].mean(axis=0)
        match = np.correlate(jerk, (shape - np.average(shape, weights=window)) * window, "same")
        best = peaks - reach + match[nearby].argmax(axis=1)
    return vertex(match, best)


def _regularity(vertical: np.ndarray, step: float) -> list[float]:
    """The peaks of the unbiased autocorrelation near one and two steps."""
    n, size = len(vertical), fft.next_fast_len(2 * len(vertical), real=True)
    fine = 4  # lags per sample, or the height of a peak would depend on where it falls
    products = fft.irfft(np.abs(fft.rfft(vertical, size)) ** 2, fine * size)[: fine * n]
    correlation = products / products[0] * n / (n - np.arange(fine * n) / fine)
    lag = step * RATE * fine
    return [correlation[int((k - 0.25) * lag) : int((k + 0.25) * lag)].max() for k in (1, 2)]
