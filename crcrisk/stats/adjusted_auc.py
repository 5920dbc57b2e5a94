"""The covariate-adjusted AUC, which excludes the discrimination due to confounders.

The estimators have different estimands, so a report names the one that it used.

A. The score's residual from a regression on the covariates in controls; cases and controls both
   weighted to the whole sample's covariates; a 37-point curve (Le Borgne and others, as in ROCt).
B. A with the exact curve.
C. The score itself, with cases weighted to the controls' covariates.
D. The plain AUC of A's residual (Janes and Pepe).
E. The mean of the AUCs within strata, weighted by cases (Janes and Pepe).
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from threadpoolctl import threadpool_limits

from crcrisk.compiled import compile_kernel
from crcrisk.errors import CrcriskError
from crcrisk.parallel import map_in_threads
from crcrisk.stats.auc_bootstrap import (
    RESAMPLES,
    ResampledAucs,
    draw_resample_counts,
    sort_rows,
)
from crcrisk.stats.defaults import Estimator
from crcrisk.stats.inference import Flags, Floats, Integers
from crcrisk.stats.logistic import add_intercept, fit_maximum_likelihood

_WEIGHT_CAP = 10
_GRID_STEPS = np.arange(2, 39)
"""Both as in ROCt's `adjusted.ROC`, whose curve is drawn at quantiles 0.05, 0.075, ..., 0.95."""
_MAX_LEVELS = 10
_QUINTILES = np.array([0.2, 0.4, 0.6, 0.8])
"""For E, a covariate with more than `_MAX_LEVELS` values is cut into quintiles."""
_RESIDUAL_TOLERANCE = 1e-9


def compute_adjusted_auc(
    outcome: ArrayLike, score: ArrayLike, covariates: ArrayLike, estimator: Estimator = "B"
) -> float:
    """Return the AUC of `score` adjusted for `covariates`, or NaN if `outcome` has one class.

    `covariates` is rows by numeric columns, with no intercept.
    """
    return float(
        compute_adjusted_aucs(outcome, np.asarray(score)[:, None], covariates, estimator)[0]
    )


def compute_adjusted_aucs(
    outcome: ArrayLike, scores: ArrayLike, covariates: ArrayLike, estimator: Estimator = "B"
) -> Floats:
    """Return the adjusted AUC of each column of `scores`."""
    is_case = np.asarray(outcome, dtype=bool)
    order = np.argsort(is_case, kind="stable")
    scores, covariates = np.asarray(scores, dtype=float), _convert_to_matrix(covariates)
    return _AdjustedSample(
        is_case[order], scores[order], covariates[order], estimator
    ).compute_aucs()


def bootstrap_adjusted_aucs(
    outcome: ArrayLike,
    scores: Mapping[str, ArrayLike],
    covariates: ArrayLike,
    estimator: Estimator = "B",
    *,
    resamples: int = RESAMPLES,
    seed: int,
) -> ResampledAucs:
    """Bootstrap `scores` on shared resamples, refitting the adjustment in each."""
    columns = np.column_stack([*scores.values(), _convert_to_matrix(covariates)])
    is_case, columns = sort_rows(outcome, columns)
    resampled = np.full((resamples, len(scores)), np.nan)
    with threadpool_limits(limits=1, user_api="blas"):
        sample = _AdjustedSample(
            is_case, columns[:, : len(scores)], columns[:, len(scores) :], estimator
        )
        estimates = dict(zip(scores, sample.compute_aucs().tolist(), strict=True))
        if sample.has_both_classes:
            draws = draw_resample_counts(sample.control_count, int(is_case.sum()), resamples, seed)
            for index, aucs in enumerate(
                map_in_threads(sample.compute_aucs, map(np.concatenate, draws))
            ):
                resampled[index] = aucs
    return ResampledAucs(estimates, dict(zip(scores, resampled.T, strict=True)))


def count_unmatched_cases(outcome: ArrayLike, covariates: ArrayLike) -> int:
    """Count the cases that estimator E excludes, because their stratum has no control."""
    is_case, strata = (
        np.asarray(outcome, dtype=bool),
        _assign_strata(_convert_to_matrix(covariates)),
    )
    return int((~np.isin(strata[is_case], strata[~is_case])).sum())


def _convert_to_matrix(covariates: ArrayLike) -> Floats:
    values = np.asarray(covariates, dtype=float)
    return values[:, None] if values.ndim == 1 else values


def _assign_strata(covariates: Floats) -> Integers:
    banded = covariates.copy()
    for column in banded.T:
        if len(np.unique(column)) > _MAX_LEVELS:
            column[:] = np.quantile(column, _QUINTILES).searchsorted(column)
    return _find_unique_rows(banded)[1]


def _find_unique_rows(covariates: Floats) -> tuple[Floats, Integers]:
    """Return the distinct rows of `covariates`, and the index of each row among them."""
    first, inverse = np.zeros(1, np.int64), np.zeros(len(covariates), np.int64)
    for column in covariates.T:
        levels, level = np.unique(column, return_inverse=True)
        _, first, inverse = np.unique(
            inverse * len(levels) + level, return_index=True, return_inverse=True
        )
    return covariates[first], inverse


class _AdjustedSample:
    """A sample whose controls precede its cases.

    The models are fitted to the distinct covariate patterns, which is fast and keeps tied scores
    exactly tied.
    """

    def __init__(
        self, is_case: Flags, scores: Floats, covariates: Floats, estimator: Estimator
    ) -> None:
        if not (np.isfinite(scores).all() and np.isfinite(covariates).all()):
            raise CrcriskError("An adjusted AUC can't be computed from missing or infinite values.")
        self.estimator, self.scores = estimator, np.ascontiguousarray(scores.T)
        self.control_count = int((~is_case).sum())
        self.has_both_classes = 0 < self.control_count < len(is_case)
        if not self.has_both_classes:
            return
        if estimator == "E":
            strata = _assign_strata(covariates)
            self.strata = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
            return
        patterns, self.pattern = _find_unique_rows(covariates)
        patterns = patterns[:, np.ptp(patterns, axis=0) > 0]
        self.design = add_intercept((patterns - patterns.mean(axis=0)) / patterns.std(axis=0))
        cells, self.cell = np.unique(2 * self.pattern + is_case, return_inverse=True)
        self.cell_design, self.cell_is_case = np.asfortranarray(self.design[cells // 2]), cells % 2
        self.control_design = np.asfortranarray(self.design[self.pattern[: self.control_count]])
        self.start = fit_maximum_likelihood(
            self.cell_design, self.cell_is_case, weights=np.bincount(self.cell)
        )

    def compute_aucs(self, counts: Integers | None = None) -> Floats:
        """Return the AUCs of the sample, or of the resample with the row frequencies `counts`."""
        if not self.has_both_classes:
            return np.full(len(self.scores), np.nan)
        counts = np.ones(self.scores.shape[1], np.int64) if counts is None else counts
        if self.estimator == "E":
            return self._compute_stratified_aucs(counts)
        sampled = np.flatnonzero(counts)
        values = self.scores.take(sampled, axis=1)
        if self.estimator != "C":
            self._remove_covariates(values, counts, sampled)
        weights = counts[sampled].astype(np.float64)
        if self.estimator != "D":
            weights *= self._compute_weights(counts, sampled)
        control_count = int(sampled.searchsorted(self.control_count))
        if self.estimator == "A":
            return np.array(
                [_compute_grid_auc(row, weights, counts[sampled], control_count) for row in values]
            )
        return _compute_exact_aucs(values, weights, control_count)

    def _remove_covariates(self, values: Floats, counts: Integers, sampled: Integers) -> None:
        weighted = self.control_design.T * counts[: self.control_count]
        slopes = np.linalg.lstsq(
            weighted @ self.control_design, weighted @ self.scores[:, : self.control_count].T, 1e-12
        )[0]
        size = np.abs(values[:, :: len(sampled) // 64 + 1]).max(axis=1)
        values -= (slopes.T @ self.design.T).take(self.pattern[sampled], axis=1)
        # A score that the covariates fully explain leaves rounding error, which must not be ranked.
        values[np.ptp(values, axis=1) <= _RESIDUAL_TOLERANCE * size] = 0

    def _compute_weights(self, counts: Integers, sampled: Integers) -> Floats:
        cell_counts = np.bincount(self.cell, counts, len(self.cell_is_case))
        start = None if self.start.separated else self.start.coefficients
        fit = fit_maximum_likelihood(
            self.cell_design, self.cell_is_case, weights=cell_counts, start=start
        )
        sign = 2 * self.cell_is_case - 1
        class_probability = np.maximum(expit(sign * (self.cell_design @ fit.coefficients)), 1e-300)
        if self.estimator == "C":
            weights = np.where(self.cell_is_case, 1 / class_probability - 1, 1)
        else:
            # A logistic model's mean fitted probability is the case fraction.
            case_fraction = cell_counts @ self.cell_is_case / cell_counts.sum()
            class_fraction = np.where(self.cell_is_case, case_fraction, 1 - case_fraction)
            weights = np.minimum(1 / class_probability, _WEIGHT_CAP / class_fraction**2)
        return np.asarray(weights[self.cell[sampled]], dtype=float)

    def _compute_stratified_aucs(self, counts: Integers) -> Floats:
        total, cases = np.zeros(len(self.scores)), 0
        for rows in self.strata:
            sampled = rows[counts[rows] > 0]
            control_count = int(sampled.searchsorted(self.control_count))
            if 0 < control_count < len(sampled):
                size = int(counts[sampled[control_count:]].sum())
                values = self.scores.take(sampled, axis=1)
                total += size * _compute_exact_aucs(
                    values, counts[sampled].astype(float), control_count
                )
                cases += size
        return total / (cases or np.nan)


def _compute_grid_auc(
    values: Floats, weights: Floats, counts: Integers, control_count: int
) -> float:
    # A value exceeds an interpolated quantile if it exceeds the order statistic below it.
    ranked = np.sort(values.repeat(counts))
    cutoffs = ranked[(len(ranked) - 1) * _GRID_STEPS // 40]
    exceeded = cutoffs.searchsorted(values)

    def compute_fraction_above(rows: slice) -> Floats:
        above = np.bincount(exceeded[rows], weights[rows], len(cutoffs) + 1)[::-1].cumsum()
        return np.append(0, above / above[-1])

    return float(
        np.trapezoid(
            compute_fraction_above(slice(control_count, None)),
            compute_fraction_above(slice(control_count)),
        )
    )


def _compute_exact_aucs(values: Floats, weights: Floats, control_count: int) -> Floats:
    order = control_count + np.argsort(values[:, control_count:], axis=1)
    concordant = [
        _sum_concordant_weight(row, weights, case_order)
        for row, case_order in zip(values, order, strict=True)
    ]
    return np.asarray(
        np.array(concordant) / (weights[:control_count].sum() * weights[control_count:].sum())
    )


@compile_kernel
def _sum_concordant_weight(values: Floats, weights: Floats, cases: Integers) -> float:
    """Return the weight of the pairs in which the case has the higher value.

    `cases` holds their row indices in ascending order of value. The controls are not sorted: a
    lookup table of equal-width buckets narrows each search among the cases.
    """
    case_count = len(cases)
    ranked, above = np.empty(case_count), np.zeros(case_count + 1)
    for i in range(case_count - 1, -1, -1):
        ranked[i] = values[cases[i]]
        above[i] = above[i + 1] + weights[cases[i]]
    min_value, max_value, bucket_count = ranked[0], ranked[-1], 8 * case_count
    per_unit = bucket_count / (max_value - min_value) if max_value - min_value > 1e-290 else 0.0
    starts = np.zeros(bucket_count + 2, np.int32)
    for i in range(case_count):
        starts[int((ranked[i] - min_value) * per_unit) + 1] += 1
    for bucket in range(bucket_count + 1):
        starts[bucket + 1] += starts[bucket]
    concordant = 0.0
    for control in range(len(values) - case_count):
        value = values[control]
        bucket = int((min(max(value, min_value), max_value) - min_value) * per_unit)
        below, end = starts[bucket], starts[bucket + 1]
        not_above = below
        if below < end:
            neighbours = ranked[below:end]
            not_above = below + np.searchsorted(neighbours, value, side="right")
            below += np.searchsorted(neighbours, value)
        concordant += weights[control] * (above[below] + above[not_above])
    return concordant / 2
