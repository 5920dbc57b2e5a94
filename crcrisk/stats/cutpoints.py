"""The best observed score that reaches a target sensitivity or specificity.

A score at or above the cut-point is positive. There is no interpolation and no candidate at which
every row is negative, so a target may be unreachable; the result is then None.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from crcrisk.errors import CrcriskError
from crcrisk.stats.inference import Floats

_TOLERANCE = 1e-12
"""Tolerance on the target, so that a sensitivity of 0.8 reaches 0.7 + 0.1."""


class Cutpoint(NamedTuple):
    threshold: float
    sensitivity: float
    specificity: float


def find_cutpoint_at_sensitivity(
    outcome: ArrayLike, score: ArrayLike, target: float, weights: ArrayLike | None = None
) -> Cutpoint | None:
    """Maximise specificity, and then sensitivity, subject to sensitivity >= `target`."""
    thresholds, sensitivity, specificity = _list_candidates(outcome, score, weights)
    best = _find_best_index(sensitivity, target, specificity)
    return None if best is None else _build_cutpoint(best, thresholds, sensitivity, specificity)


def find_cutpoint_at_specificity(
    outcome: ArrayLike, score: ArrayLike, target: float, weights: ArrayLike | None = None
) -> Cutpoint | None:
    """Maximise sensitivity, and then specificity, subject to specificity >= `target`."""
    thresholds, sensitivity, specificity = _list_candidates(outcome, score, weights)
    best = _find_best_index(specificity, target, sensitivity)
    return None if best is None else _build_cutpoint(best, thresholds, sensitivity, specificity)


def _list_candidates(
    outcome: ArrayLike, score: ArrayLike, weights: ArrayLike | None
) -> tuple[Floats, Floats, Floats]:
    is_case, values = np.asarray(outcome, dtype=bool), np.asarray(score, dtype=float)
    if np.isnan(values).any():
        raise CrcriskError("A cut-point can't be chosen from missing scores.")
    row_weights = np.ones(len(values)) if weights is None else np.asarray(weights, dtype=float)
    thresholds, level = np.unique(values[row_weights > 0], return_inverse=True)

    def compute_positive_fractions(class_weights: Floats) -> Floats:
        positive = np.bincount(level, class_weights[row_weights > 0])[::-1].cumsum()[::-1]
        return np.asarray(positive / (positive[:1].sum() or np.nan))

    return (
        thresholds,
        compute_positive_fractions(row_weights * is_case),
        1 - compute_positive_fractions(row_weights * ~is_case),
    )


def _find_best_index(constrained: Floats, target: float, maximised: Floats) -> int | None:
    feasible = np.flatnonzero((constrained >= target - _TOLERANCE) & ~np.isnan(maximised))
    if not len(feasible):
        return None
    tied = feasible[maximised[feasible] == maximised[feasible].max()]
    return int(tied[constrained[tied].argmax()])


def _build_cutpoint(index: int, *columns: Floats) -> Cutpoint:
    return Cutpoint(*(float(column[index]) for column in columns))
