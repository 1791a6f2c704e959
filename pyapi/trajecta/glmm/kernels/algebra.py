"""Vectors and small matrices."""

import math

from numpy import ndarray

from trajecta.inference.compiled import inner, log, scalar


@inner
def dot(a: ndarray, b: ndarray) -> float:
    total = 0.0
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@inner
def clear(out: ndarray) -> None:
    for i in range(out.size):
        out[i] = 0.0


@inner
def fill(out: ndarray, value: float) -> None:
    for i in range(out.size):
        out[i] = value


@inner
def scale(out: ndarray, factor: float) -> None:
    for i in range(out.size):
        out[i] *= factor


@inner
def set_scaled(out: ndarray, factor: float, a: ndarray) -> None:
    for i in range(out.size):
        out[i] = factor * a[i]


@inner
def add_scaled(out: ndarray, factor: float, a: ndarray) -> None:
    for i in range(out.size):
        out[i] += factor * a[i]


@inner
def set_product(out: ndarray, a: ndarray, b: ndarray) -> None:
    for i in range(out.size):
        out[i] = a[i] * b[i]


@inner
def subtract_product(out: ndarray, a: ndarray, b: ndarray) -> None:
    for i in range(out.size):
        out[i] -= a[i] * b[i]


@inner
def multiply(out: ndarray, a: ndarray) -> None:
    for i in range(out.size):
        out[i] *= a[i]


@inner
def add_by_subject(out: ndarray, subject: ndarray, a: ndarray) -> None:
    for j in range(a.size):
        out[subject[j]] += a[j]


@inner
def add_to_rows(out: ndarray, z: ndarray, subject: ndarray, by_subject: ndarray) -> None:
    for j in range(out.size):
        out[j] += z[j] * by_subject[subject[j]]


@inner
def take_where(out: ndarray, a: ndarray, margin: ndarray) -> None:
    for i in range(margin.size):
        old, new = out[i], a[i]
        out[i] = new if margin[i] > 0 else old


@inner
def total_gain(new: ndarray, old: ndarray) -> float:
    result = 0.0
    for i in range(new.size):
        result += new[i] - old[i]
    return result


Four = tuple[float, float, float, float]


@scalar
def _add_four(sums: Four, x: float, y: Four) -> Four:
    return sums[0] + x * y[0], sums[1] + x * y[1], sums[2] + x * y[2], sums[3] + x * y[3]


@inner
def add_gram_block(out: ndarray, a: ndarray, row: int, column: int, length: int) -> None:
    """Add a 4 x 4 block of ``a @ a.T``. Its sums stay in registers, so each load serves four."""
    row, column = max(row, 0), max(column, 0)  # spares the checks for negative indices
    first = second = third = fourth = (0.0, 0.0, 0.0, 0.0)
    for i in range(length):
        y = a[column, i], a[column + 1, i], a[column + 2, i], a[column + 3, i]
        first, second = _add_four(first, a[row, i], y), _add_four(second, a[row + 1, i], y)
        third, fourth = _add_four(third, a[row + 2, i], y), _add_four(fourth, a[row + 3, i], y)
    for c in range(4):
        out[row, column + c] += first[c]
        out[row + 1, column + c] += second[c]
        out[row + 2, column + c] += third[c]
        out[row + 3, column + c] += fourth[c]


@inner
def cholesky(a: ndarray, size: int) -> None:
    """Factor the lower triangle in place. Row ``size`` comes out solved against the factor."""
    for j in range(size):
        for i in range(j, size + 1):
            value = a[i, j]
            for c in range(j):
                value -= a[i, c] * a[j, c]
            a[i, j] = math.sqrt(value) if i == j else value / a[j, j]


@inner
def solve_transposed(lower: ndarray, x: ndarray, size: int) -> None:
    for i in range(size - 1, -1, -1):
        x[i] /= lower[i, i]
        for j in range(i):
            x[j] -= lower[i, j] * x[i]


@inner
def total(a: ndarray) -> float:
    result = 0.0
    for i in range(a.size):
        result += a[i]
    return result


@inner
def add_product(out: ndarray, a: ndarray, b: ndarray) -> None:
    for i in range(out.size):
        out[i] += a[i] * b[i]


@inner
def shift(out: ndarray, amount: float) -> None:
    for i in range(out.size):
        out[i] += amount


@inner
def copy_rows(out: ndarray, a: ndarray) -> None:
    for r in range(out.shape[0]):
        set_scaled(out[r], 1.0, a[r])


@inner
def solve(lower: ndarray, x: ndarray, size: int) -> None:
    for i in range(size):
        for j in range(i):
            x[i] -= lower[i, j] * x[j]
        x[i] /= lower[i, i]


@inner
def half_log_determinant(a: ndarray, scratch: ndarray) -> float:
    size, result = a.shape[0], 0.0
    for r in range(size):
        set_scaled(scratch[r, :size], 1.0, a[r])
    cholesky(scratch, size)
    for r in range(size):
        result += math.log(scratch[r, r])
    return result


# One matrix per subject, as (row, column, subject). Factors have reciprocals on the diagonal.


@inner
def factor_each(a: ndarray) -> None:
    for r in range(a.shape[0]):
        for c in range(r + 1):
            entry = a[r, c]
            for e in range(c):
                subtract_product(entry, a[r, e], a[c, e])
            if c < r:
                multiply(entry, a[c, c])
            else:
                for i in range(entry.size):
                    entry[i] = 1.0 / math.sqrt(entry[i])


@inner
def solve_each(lower: ndarray, x: ndarray) -> None:
    for r in range(x.shape[0]):
        for c in range(r):
            subtract_product(x[r], lower[r, c], x[c])
        multiply(x[r], lower[r, r])


@inner
def solve_each_transposed(lower: ndarray, x: ndarray) -> None:
    for r in range(x.shape[0] - 1, -1, -1):
        for c in range(r + 1, x.shape[0]):
            subtract_product(x[r], lower[c, r], x[c])
        multiply(x[r], lower[r, r])


@inner
def add_log_volumes(lower: ndarray, out: ndarray) -> None:
    """Add the log of each factor's inverse determinant."""
    for r in range(lower.shape[0]):
        diagonal = lower[r, r]
        for i in range(out.size):
            out[i] += log(diagonal[i])
