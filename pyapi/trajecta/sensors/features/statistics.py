"""The statistics that Zhan et al. take of every series and pair of series."""

import numpy as np
from numba import njit

from trajecta.inference.compiled.linking import SelfContained

Catalogue = dict[str, tuple[str, str]]  # by name, the unit and the description
Values = dict[str, float]
_kernel = njit(
    cache=True,
    pipeline_class=SelfContained,
    nogil=True,
    error_model="numpy",
    fastmath={"reassoc", "contract", "arcp"},
)

# In the order of the kernels' results. {u} is the series' unit, and {u2} its square.
SERIES = {
    "mean": ("{u}", "Mean"),
    "sd": ("{u}", "Standard deviation"),
    "q1": ("{u}", "First quartile"),
    "median": ("{u}", "Median"),
    "q3": ("{u}", "Third quartile"),
    "iqr": ("{u}", "Interquartile range"),
    "mode": ("{u}", "Centre of the fullest histogram bin"),
    "range": ("{u}", "Range"),
    "skewness": ("1", "Skewness"),
    "kurtosis": ("1", "Excess kurtosis"),
    "mean_square": ("{u2}", "Mean square"),
    "entropy": ("bit", "Histogram entropy"),
    "teager_energy": ("{u2}", "Mean Teager-Kaiser energy"),
    "autocorrelation": ("1", "Lag-one autocorrelation"),
    "dfa": ("1", "Detrended fluctuation exponent"),
}
SPECTRAL = {
    "crossing_rate": ("1/s", "Rate of crossing the mean"),
    "dominant_frequency": ("Hz", "Strongest frequency in 0.5-20 Hz"),
    "dominant_power": ("{u2}", "Power within 0.25 Hz of the strongest frequency"),
}
PAIR = {
    "correlation": ("1", "Absolute correlation"),
    "mutual_information": ("bit", "Mutual information"),
    "cross_entropy": ("bit", "Cross-entropy of the histograms"),
}


def entries(name: str, unit: str, what: str, statistics: Catalogue = SERIES) -> Catalogue:
    squared = "1" if unit == "1" else f"{unit}^2" if unit.isalpha() else f"({unit})^2"
    return {
        f"{name}_{statistic}": (form.format(u=unit, u2=squared), f"{label} of {what}")
        for statistic, (form, label) in statistics.items()
    }


def describe(name: str, series: np.ndarray) -> Values:
    if len(series) < 3 or np.isnan(series[0]):
        return {}
    series = np.ascontiguousarray(series, float)
    return _named(name, SERIES, _describe(series, np.sort(series)))


def relate(name: str, first: np.ndarray, second: np.ndarray) -> Values:
    if len(first) < 3 or np.isnan(first[0] + second[0]):
        return {}
    return _named(name, PAIR, _relate(np.array(first, float), np.array(second, float)))


def fluctuation_exponent(series: np.ndarray) -> float:
    return float(_dfa(series, series.mean(), np.ptp(series)))


def slope(x: np.ndarray, y: np.ndarray) -> float:
    centred = x - x.mean()
    return float(centred @ y / (centred @ centred))


def vertex(values: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """Where a parabola through each inner peak and its neighbours is highest, between samples."""
    before, at, after = values[peaks - 1], values[peaks], values[peaks + 1]
    bend = 2 * at - before - after
    return peaks + np.clip((after - before) / np.where(bend > 0, 2 * bend, np.inf), -0.5, 0.5)


def _named(name: str, statistics: Catalogue, values: np.ndarray) -> Values:
    return {f"{name}_{key}": value for key, value in zip(statistics, values.tolist(), strict=True)}


@_kernel
def _bin(value: float, low: float, scale: float, n_bins: int) -> int:
    # The nudge keeps a value on an edge in one bin, whatever rounding its unit brought.
    return min(int((value - low) * scale + 1e-7), n_bins - 1)


@_kernel
def _limits(x: np.ndarray) -> tuple[float, float, float]:
    """The least, the greatest and the mean. A spread of rounding error alone counts as none."""
    low, high, total = x[0], x[0], 0.0
    for i in range(len(x)):
        low, high, total = min(low, x[i]), max(high, x[i]), total + x[i]
    flat = high - low <= 1e-9 * max(1.0, abs(high))
    return low, low if flat else high, total / len(x)


@_kernel
def _quantile(ordered: np.ndarray, share: float) -> float:
    place = share * (len(ordered) - 1)
    below = int(place)
    return ordered[below] + (place - below) * (ordered[below + 1] - ordered[below])


@_kernel
def _dfa(x: np.ndarray, mean: float, spread: float) -> float:
    """Over windows of 4, 8, 16 and so on, up to a quarter of the series.

    Each window's level, slope and residual follow from those of its two halves.
    """
    if len(x) < 32 or spread == 0:
        return np.nan
    n, size, walk = len(x) // 2, 2, 0.0
    level, trend, residual = np.empty(n), np.empty(n), np.empty(n)
    for i in range(n):
        first, second = x[2 * i] - mean, x[2 * i + 1] - mean
        level[i], trend[i], residual[i] = walk + first + second / 2, second, 0.0
        walk += first + second
    n_sizes, sum_k, sum_kk, sum_f, sum_kf = 0, 0.0, 0.0, 0.0, 0.0
    while n >= 8:
        n, total, inertia = n // 2, 0.0, (size * size - 1.0) * size / 12
        between = size * size * size / 2.0
        for i in range(n):
            left, right = trend[2 * i], trend[2 * i + 1]
            across = (level[2 * i + 1] - level[2 * i]) / size
            both = (inertia * (left + right) + between * across) / (2 * inertia + between)
            misfit = inertia * ((left - both) ** 2 + (right - both) ** 2)
            misfit += between * (across - both) ** 2 + residual[2 * i] + residual[2 * i + 1]
            level[i], trend[i], residual[i] = (level[2 * i] + level[2 * i + 1]) / 2, both, misfit
            total += misfit
        size *= 2
        if total <= 1e-12 * spread**2 * n * size:
            return np.nan
        height = np.log2(total / (n * size)) / 2
        sum_k, sum_kk = sum_k + n_sizes, sum_kk + n_sizes**2
        sum_f, sum_kf, n_sizes = sum_f + height, sum_kf + n_sizes * height, n_sizes + 1
    return (n_sizes * sum_kf - sum_k * sum_f) / (n_sizes * sum_kk - sum_k**2)


@_kernel
def _histogram(ordered: np.ndarray) -> tuple[float, float]:
    """The entropy and the mode."""
    n, n_bins = len(ordered), min(16, int(np.sqrt(len(ordered))) + 1)
    low, width = ordered[0], (ordered[-1] - ordered[0]) / n_bins
    entropy, most, mode, start = 0.0, 0, low, 0
    for k in range(n_bins):
        end, beyond = start, n
        while end < beyond:
            middle = (end + beyond) // 2
            if _bin(ordered[middle], low, 1 / width, n_bins) <= k:
                end = middle + 1
            else:
                beyond = middle
        if end > start:
            entropy -= (end - start) / n * np.log2((end - start) / n)
        if end - start > most:
            most, mode = end - start, low + (k + 0.5) * width
        start = end
    return entropy, mode


@_kernel
def _describe(x: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    n, mean, spread = len(x), 0.0, ordered[-1] - ordered[0]
    for i in range(n):
        mean += x[i]
    mean /= n
    m2, m3, m4, lagged, teager, entropy, mode = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, mean
    if spread <= 1e-9 * max(1.0, abs(ordered[-1])):
        spread = 0.0
    else:
        entropy, mode = _histogram(ordered)
        for i in range(n):
            d = x[i] - mean
            m2, m3, m4 = m2 + d * d, m3 + d * d * d, m4 + d * d * d * d
        for i in range(n - 1):
            lagged += (x[i] - mean) * (x[i + 1] - mean)
        for i in range(n - 2):
            teager += x[i + 1] * x[i + 1] - x[i] * x[i + 2]
    out = np.empty(15)
    out[0], out[1] = mean, np.sqrt(m2 / (n - 1))
    for k in range(3):
        out[2 + k] = _quantile(ordered, (k + 1) / 4)
    out[5], out[6], out[7] = out[4] - out[2], mode, spread
    out[8], out[9] = m3 / n / (m2 / n) ** 1.5, m4 * n / (m2 * m2) - 3
    out[10], out[11], out[12] = m2 / n + mean * mean, entropy, teager / (n - 2)
    out[13], out[14] = lagged / m2, _dfa(x, mean, spread)
    return out


@_kernel
def _relate(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    n, n_bins = len(x), max(2, min(16, int(np.sqrt(len(x) / 5))))
    (x_low, x_high, x_mean), (y_low, y_high, y_mean) = _limits(x), _limits(y)
    out = np.empty(3)
    if x_low == x_high or y_low == y_high:
        out[0] = out[1] = out[2] = np.nan
        return out
    low, high = min(x_low, y_low), max(x_high, y_high)
    joint = np.zeros(n_bins * n_bins)
    x_own, y_own = np.zeros(n_bins), np.zeros(n_bins)
    x_common, y_common = np.zeros(n_bins), np.zeros(n_bins)
    x_scale, y_scale = n_bins / (x_high - x_low), n_bins / (y_high - y_low)
    xx, yy, xy, scale = 0.0, 0.0, 0.0, n_bins / (high - low)
    for i in range(n):
        dx, dy = x[i] - x_mean, y[i] - y_mean
        xx, yy, xy = xx + dx * dx, yy + dy * dy, xy + dx * dy
        row, column = _bin(x[i], x_low, x_scale, n_bins), _bin(y[i], y_low, y_scale, n_bins)
        joint[row * n_bins + column] += 1
        x_own[row] += 1
        y_own[column] += 1
        x_common[_bin(x[i], low, scale, n_bins)] += 1
        y_common[_bin(y[i], low, scale, n_bins)] += 1
    out[0], out[1], out[2] = abs(xy) / np.sqrt(xx * yy), 0.0, 0.0
    for row in range(n_bins):
        # Half a count in each bin keeps the cross-entropy finite.
        out[2] -= x_common[row] / n * np.log2((y_common[row] + 0.5) / (n + n_bins / 2))
        for column in range(n_bins):
            count = joint[row * n_bins + column]
            if count > 0:
                out[1] += count / n * np.log2(count * n / (x_own[row] * y_own[column]))
    return out
