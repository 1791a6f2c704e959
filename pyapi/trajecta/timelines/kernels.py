"""The compiled loops.

A row of ``table`` holds an outcome's floor, height, intercept, slope and loadings. ``lines`` hold a
subject's disease time at time 0, its rate, and their sources. The expected value is
``floor + height * link(intercept + slope * (level + rate * time) + loadings . sources)``.
"""

import numpy as np

from trajecta.inference.compiled import entry, exp


def inverse_roots(information: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Upper triangular R with R R' = (information + precision)^-1, for each subject."""
    roots = np.add(information, precision, order="C")
    _invert_roots(roots)
    return roots


@entry
def _invert_roots(a: np.ndarray) -> None:
    size = a.shape[1]
    for i in range(len(a)):
        for d in range(size):  # the Cholesky factor, with reciprocals on its diagonal
            for e in range(d + 1):
                total = a[i, d, e]
                for f in range(e):
                    total -= a[i, d, f] * a[i, e, f]
                a[i, d, e] = total * a[i, e, e] if e < d else 1 / np.sqrt(total)
        for e in range(size):  # the transpose of its inverse
            for d in range(e + 1, size):
                total = 0.0
                for f in range(e, d):
                    total -= a[i, d, f] * a[i, e, f]
                a[i, e, d] = total * a[i, d, d]
        for d in range(size):
            for e in range(d):
                a[i, d, e] = 0.0


@entry
def linearise(
    starts: np.ndarray,
    time: np.ndarray,
    values: np.ndarray,
    pattern: np.ndarray,
    precisions: np.ndarray,
    table: np.ndarray,
    logistic: bool,
    correlated: bool,
    lines: np.ndarray,
    rows: np.ndarray,
    products: np.ndarray,
) -> None:
    """Add to ``products`` the weighted cross-products of (residual, its derivatives by line)."""
    n_outcomes, size = rows.shape
    for i in range(len(lines)):
        for v in range(starts[i], starts[i + 1]):
            for k in range(n_outcomes):
                x = table[k, 2] + table[k, 3] * (lines[i, 0] + lines[i, 1] * time[v])
                for d in range(2, size - 1):
                    x += table[k, 2 + d] * lines[i, d]
                steepness = table[k, 1]
                if logistic:
                    x = 1 / (1 + np.exp(-x))
                    steepness *= x * (1 - x)
                rows[k, 0] = values[v, k] - table[k, 0] - table[k, 1] * x
                rows[k, 1] = steepness * table[k, 3]
                rows[k, 2] = rows[k, 1] * time[v]
                for d in range(3, size):
                    rows[k, d] = steepness * table[k, 1 + d]
            for k in range(n_outcomes):
                for m in range(0 if correlated else k, n_outcomes if correlated else k + 1):
                    for d in range(size):
                        weighted = precisions[pattern[v], k, m] * rows[k, d]
                        for e in range(d + 1):
                            products[i, d, e] += weighted * rows[m, e]
        for d in range(size):
            for e in range(d):
                products[i, e, d] = products[i, d, e]


@entry
def sweep(
    starts: np.ndarray,
    time: np.ndarray,
    values: np.ndarray,
    pattern: np.ndarray,
    precisions: np.ndarray,
    table: np.ndarray,
    logistic: bool,
    correlated: bool,
    lines: np.ndarray,
    work: np.ndarray,
    by_node: np.ndarray,
    table_scores: np.ndarray,
    noise_scores: np.ndarray,
) -> None:
    """Add each node's misfit to ``by_node``. Or, if there is room for scores, take ``by_node`` as
    weights and add those."""
    n_subjects, n_effects, n_nodes = lines.shape
    n_outcomes, scoring = len(table), len(table_scores) > 0
    offset, link, residual, pulled = work[0], work[1], work[2], work[3]
    by_level, by_rate = work[4], work[5]
    for i in range(n_subjects):
        for k in range(n_outcomes):
            intercept, slope = table[k, 2], table[k, 3]
            for q in range(n_nodes):
                offset[k, q] = intercept + slope * lines[i, 0, q]
            for d in range(2, n_effects):
                loading = table[k, 2 + d]
                for q in range(n_nodes):
                    offset[k, q] += loading * lines[i, d, q]
            for q in range(n_nodes if scoring else 0):
                by_level[k, q] = by_rate[k, q] = 0.0
        for v in range(starts[i], starts[i + 1]):
            now, precision = time[v], precisions[pattern[v]]
            for k in range(n_outcomes):
                if precision[k, k] == 0:
                    continue
                rise, above, height = table[k, 3] * now, values[v, k] - table[k, 0], table[k, 1]
                if logistic:
                    for q in range(n_nodes):
                        link[k, q] = 1 / (1 + exp(-offset[k, q] - rise * lines[i, 1, q]))
                else:
                    for q in range(n_nodes):
                        link[k, q] = offset[k, q] + rise * lines[i, 1, q]
                for q in range(n_nodes):
                    residual[k, q] = above - height * link[k, q]
            for k in range(n_outcomes):
                own = precision[k, k]
                if own == 0:
                    continue
                for q in range(n_nodes):
                    pulled[k, q] = own * residual[k, q]
                for m in range(n_outcomes if correlated else 0):
                    other = precision[k, m]
                    if m != k and other != 0:
                        for q in range(n_nodes):
                            pulled[k, q] += other * residual[m, q]
                if not scoring:
                    for q in range(n_nodes):
                        by_node[i, q] += 0.5 * residual[k, q] * pulled[k, q]
                    continue
                by_floor = by_height = 0.0
                for q in range(n_nodes):
                    pull, x = by_node[i, q] * pulled[k, q], link[k, q]
                    by_floor += pull
                    by_height += pull * x
                    pull *= x * (1 - x) if logistic else 1.0
                    by_level[k, q] += pull
                    by_rate[k, q] += pull * now
                table_scores[i, k, 0] += by_floor
                table_scores[i, k, 1] += by_height
                for m in range(0 if correlated else k, k + 1):
                    if precision[m, m] != 0:
                        total = -precision[k, m]
                        for q in range(n_nodes):
                            total += by_node[i, q] * pulled[k, q] * pulled[m, q]
                        noise_scores[i, k, m] += total / 2
                        noise_scores[i, m, k] = noise_scores[i, k, m]
        for k in range(n_outcomes if scoring else 0):
            by_intercept = by_slope = 0.0
            for q in range(n_nodes):
                by_intercept += by_level[k, q]
                by_slope += by_level[k, q] * lines[i, 0, q] + by_rate[k, q] * lines[i, 1, q]
            table_scores[i, k, 2] = table[k, 1] * by_intercept
            table_scores[i, k, 3] = table[k, 1] * by_slope
            for d in range(2, n_effects):
                total = 0.0
                for q in range(n_nodes):
                    total += by_level[k, q] * lines[i, d, q]
                table_scores[i, k, 2 + d] = table[k, 1] * total
