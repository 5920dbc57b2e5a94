"""The order in which columns first enter a logistic lasso as its penalty falls.

A grid of penalties ties columns and misses late ones, so the path is followed from knot to knot
(Park and Hastie 2007, doi:10.1111/j.1467-9868.2007.00607.x). Where that fails, as it may close to
separation, the elastic-net solver locates the remaining columns on a fine grid.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit
from threadpoolctl import threadpool_limits

from crcrisk.compiled import compile_kernel, compile_reduction
from crcrisk.errors import CrcriskError
from crcrisk.parallel import map_in_threads
from crcrisk.stats import elastic_net
from crcrisk.stats.auc_bootstrap import RESAMPLES, draw_resample_counts, sort_rows
from crcrisk.stats.inference import Floats, Integers

_MIN_PENALTY_RATIO = 1e-4
"""The path ends at this fraction of the first penalty, as in glmnet."""
_FALLBACK_PENALTIES = 400
_KNOT_TOLERANCE = 1e-5
"""Convergence tolerance on the Newton step in the standardised coefficients."""
_HESSIAN_REFRESH_DISTANCE = 0.03
"""How far the coefficients may move before the Hessian is recomputed."""
_MAX_STEP = 2.0
"""The maximum change in any row's log odds that one column may cause in a step."""
_COLLINEAR = 1e-9
_STEPS_PER_COLUMN = 100


def find_entry_penalties(
    x: ArrayLike, outcome: ArrayLike, weights: ArrayLike | None = None
) -> Floats:
    """Return the penalty, on glmnet's scale, at which each column of `x` enters; 0 if never.

    `x` has no intercept, and `weights` are frequencies.
    """
    values, y = np.asarray(x, dtype=float), np.asarray(outcome, dtype=float)
    frequencies = np.ones(len(y)) if weights is None else np.asarray(weights, dtype=float)
    if not np.isfinite(values).all():
        raise CrcriskError("A lasso can't be fitted to missing or infinite values.")
    return _find_entry_penalties(np.ascontiguousarray(values.T), y, frequencies)


def bootstrap_entry_penalties(
    x: ArrayLike, outcome: ArrayLike, *, resamples: int = RESAMPLES, seed: int
) -> Floats:
    """Return entry penalties (`resamples` by columns), resampling within each class."""
    is_case, values = sort_rows(outcome, x)
    columns, y, case_count = (
        np.ascontiguousarray(values.T),
        is_case.astype(float),
        int(is_case.sum()),
    )
    if not 0 < case_count < len(y):
        return np.zeros((resamples, len(columns)))
    draws: Iterator[Integers] = (
        np.concatenate(counts).astype(np.int16)
        for counts in draw_resample_counts(len(y) - case_count, case_count, resamples, seed)
    )
    with threadpool_limits(limits=1, user_api="blas"):
        entries = map_in_threads(
            lambda counts: _find_entry_penalties(columns, y, counts.astype(float)), draws
        )
        return np.array(list(entries)).reshape(resamples, len(columns))


def rank_entry_penalties(penalties: Floats) -> Floats:
    """Rank `penalties` along the last axis, from 1 for the first to enter; NaN if never."""
    ranks = 1 + np.argsort(np.argsort(-penalties, kind="stable"), kind="stable")
    return np.where(penalties > 0, ranks, np.nan)


def _find_entry_penalties(columns: Floats, outcome: Floats, frequencies: Floats) -> Floats:
    sampled = np.flatnonzero(frequencies)
    y, weights = outcome[sampled], frequencies[sampled] / frequencies.sum()
    entries = np.zeros(1 + len(columns))
    if len(y) == 0 or y.min() == y.max():
        return entries[1:]
    z = np.ones((len(entries), len(y)))
    np.subtract(columns.take(sampled, axis=1), columns[:, sampled[:1]], out=z[1:])
    z[1:] -= (z[1:] @ weights)[:, None]
    sds = np.sqrt(np.square(z) @ weights)
    z /= np.where(sds > 0, sds, 1)[:, None]
    max_values = np.maximum(z.max(axis=1), -z.min(axis=1))
    if not _follow_path(z, y, weights, float(logit(weights @ y)), max_values, entries):
        with elastic_net.prepare_problem(z[1:].T, y, weights=weights) as lasso:
            max_penalty = lasso.compute_max_penalty(1)
            grid = elastic_net.build_penalty_grid(
                max_penalty, _FALLBACK_PENALTIES, _MIN_PENALTY_RATIO
            )
            path = lasso.solve_paths(1, grid)[0]
        entered = (np.abs(path.coefficients) > _COLLINEAR) & path.converged[:, None]
        entries[1:] = np.where(entries[1:] > 0, entries[1:], (grid[:, None] * entered).max(axis=0))
    return entries[1:]


@compile_kernel
def _follow_path(
    z: Floats, y: Floats, weights: Floats, null_log_odds: float, max_values: Floats, entries: Floats
) -> bool:
    """Fill `entries`, and return whether the path was completed. Row 0 of `z` is the intercept.

    Under a quadratic approximation of the log-likelihood the path is linear, so the next knot has a
    closed form. Repeating that step is Newton's method.
    """
    column_count = len(z)
    coefficients, signs, score = (
        np.zeros(column_count),
        np.zeros(column_count),
        np.zeros(column_count),
    )
    hessian, swept = (
        np.empty((column_count, column_count)),
        np.empty((column_count, column_count + 2)),
    )
    scratch = np.empty((3, len(y)))
    hessian_distance, step_norm, min_penalty, remaining = np.inf, np.inf, 0.0, column_count - 1
    coefficients[0] = null_log_odds
    for _ in range(_STEPS_PER_COLUMN * column_count):
        if step_norm > _KNOT_TOLERANCE:
            _compute_gradient(z, y, weights, coefficients, score, scratch)
            if hessian_distance > _HESSIAN_REFRESH_DISTANCE:
                _compute_hessian(z, scratch, hessian)
                hessian_distance = 0.0
        if not _sweep_active_columns(hessian, score, signs, swept):
            return False
        # At penalty t an active coefficient moves by offset - t * rate, and an inactive column's
        # score is offset - t * rate.
        knot, column, sign = min_penalty, 0, 0.0
        for j in range(1, column_count):
            offset, rate = swept[j, column_count], swept[j, column_count + 1]
            if signs[j] != 0:
                candidate, side = (coefficients[j] + offset) / rate, 0.0
                is_feasible = signs[j] * rate < 0
            else:
                side = 1.0 if offset > 0 else -1.0
                candidate = offset / (side + rate)
                is_feasible = swept[j, j] > _COLLINEAR * hessian[j, j] and side * rate > -1
            if is_feasible and candidate > knot * (1 + _COLLINEAR):
                knot, column, sign = candidate, j, side
        step_norm = max_change = 0.0
        for j in range(column_count):
            active = j == 0 or signs[j] != 0
            swept[j, column_count] = (
                swept[j, column_count] - knot * swept[j, column_count + 1] if active else 0.0
            )
            step_norm = max(step_norm, abs(swept[j, column_count]))
            max_change = max(max_change, abs(swept[j, column_count]) * max_values[j])
        step_fraction = min(1.0, _MAX_STEP / max_change)
        for j in range(column_count):
            coefficients[j] += step_fraction * swept[j, column_count]
            for k in range(column_count):
                score[k] -= hessian[j, k] * step_fraction * swept[j, column_count]
        hessian_distance += step_norm
        if step_norm > _KNOT_TOLERANCE:
            continue
        if column == 0 or knot < _COLLINEAR:
            return True
        signs[column], coefficients[column] = sign, 0.0
        if entries[column] == 0:
            entries[column] = knot
            min_penalty = max(min_penalty, _MIN_PENALTY_RATIO * knot)
            remaining -= 1
            if not remaining:
                return True
    return False


@compile_kernel
def _sweep_active_columns(hessian: Floats, score: Floats, signs: Floats, swept: Floats) -> bool:
    """Run Gauss-Jordan elimination of [`hessian`, `score`, `signs`] on the active columns."""
    column_count = len(score)
    for j in range(column_count):
        for k in range(column_count):
            swept[j, k] = hessian[j, k]
        swept[j, column_count], swept[j, column_count + 1] = score[j], signs[j]
    for pivot in range(column_count):
        if pivot and signs[pivot] == 0:
            continue
        scale = swept[pivot, pivot]
        if not scale > 0:
            return False
        for k in range(column_count + 2):
            swept[pivot, k] /= scale
        for j in range(column_count):
            factor = swept[j, pivot]
            if j != pivot:
                for k in range(column_count + 2):
                    swept[j, k] -= factor * swept[pivot, k]
    return True


@compile_reduction
def _compute_gradient(
    z: Floats, y: Floats, weights: Floats, coefficients: Floats, score: Floats, scratch: Floats
) -> None:
    """Write the gradient to `score`, and each row's Hessian weight to `scratch[1]`."""
    column_count, row_count = z.shape
    buffer, variance = scratch[0], scratch[1]
    for i in range(row_count):
        buffer[i] = 0.0
    for j in range(column_count):
        slope = coefficients[j]
        if slope != 0:
            for i in range(row_count):
                buffer[i] += slope * z[j, i]
    for i in range(row_count):
        risk = 1 / (1 + np.exp(-buffer[i]))
        buffer[i], variance[i] = weights[i] * (y[i] - risk), weights[i] * risk * (1 - risk)
    for j in range(column_count):
        total = 0.0
        for i in range(row_count):
            total += buffer[i] * z[j, i]
        score[j] = total


@compile_reduction
def _compute_hessian(z: Floats, scratch: Floats, hessian: Floats) -> None:
    column_count, row_count = z.shape
    variance, weighted = scratch[1], scratch[2]
    for j in range(column_count):
        for i in range(row_count):
            weighted[i] = variance[i] * z[j, i]
        for k in range(j + 1):
            total = 0.0
            for i in range(row_count):
                total += weighted[i] * z[k, i]
            hessian[j, k] = hessian[k, j] = total
