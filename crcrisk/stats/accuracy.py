"""Accuracy and net benefit at thresholds. A score at or above the threshold is positive.

`control_weight` is the sampling weight of a control when a case has weight 1. It is 1 in a
cohort, and NaN if unknown, in which case every result that depends on prevalence is NaN.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from crcrisk.stats.inference import (
    Z_95,
    Difference,
    Estimate,
    Flags,
    Floats,
    Integers,
    compute_percentile_limits,
    compute_z_test,
    estimate_proportion,
)

_MAX_RANK_SHIFT = 8
"""Bound on how far resampling moves the matched case, in square roots of the case count."""


class ConfusionMatrix(NamedTuple):
    tp: int
    fp: int
    fn: int
    tn: int

    @property
    def sensitivity(self) -> Estimate:
        return estimate_proportion(self.tp, self.tp + self.fn)

    @property
    def specificity(self) -> Estimate:
        return estimate_proportion(self.tn, self.tn + self.fp)

    def compute_ppv(self, control_weight: float = 1) -> Estimate:
        return reweight_proportion(estimate_proportion(self.tp, self.tp + self.fp), control_weight)

    def compute_npv(self, control_weight: float = 1) -> Estimate:
        unweighted = estimate_proportion(self.tn, self.tn + self.fn)
        return reweight_proportion(unweighted, 1 / control_weight)

    def compute_net_benefit(self, threshold: float, control_weight: float = 1) -> float:
        """Return the net benefit at `threshold` (Vickers and Elkin, 2006)."""
        if not 0 <= threshold < 1:
            return np.nan
        harm = control_weight * self.fp * threshold / (1 - threshold)
        return (self.tp - harm) / self._compute_weighted_total(control_weight)

    def estimate_net_benefit(self, threshold: float, control_weight: float = 1) -> Estimate:
        """Return the net benefit at `threshold` with 95% limits.

        The limits combine Wilson intervals of the true-positive and false-positive fractions
        (Zou and Donner's MOVER), so they keep their coverage when `tp` is small or 0. In a
        case-control sample the numbers of cases and controls are fixed.
        """
        estimate = self.compute_net_benefit(threshold, control_weight)
        if np.isnan(estimate):
            return Estimate(np.nan)
        if control_weight == 1:
            tp_total = fp_total = sum(self)
            joint = self.tp * self.fp / ((tp_total - self.tp) * (fp_total - self.fp) or 1)
        else:
            tp_total, fp_total, joint = self.tp + self.fn, self.fp + self.tn, 0
        gain = _compute_wilson_margins(self.tp, tp_total)
        harm = _compute_wilson_margins(self.fp, fp_total)[::-1]
        harm *= control_weight * threshold / (1 - threshold)
        margins = np.sqrt(gain**2 + harm**2 + 2 * np.sqrt(joint) * gain * harm)
        below, above = (margins / self._compute_weighted_total(control_weight)).tolist()
        return Estimate(estimate, estimate - below, estimate + above)

    def compute_net_avoided(self, threshold: float, control_weight: float = 1) -> float:
        """Return net investigations avoided per person, compared with investigating everyone."""
        missed = self.fn * (1 - threshold) / threshold
        return (control_weight * self.tn - missed) / self._compute_weighted_total(control_weight)

    def _compute_weighted_total(self, control_weight: float) -> float:
        return self.tp + self.fn + control_weight * (self.fp + self.tn) or np.nan


def reweight_proportion(fraction: Estimate, complement_weight: float) -> Estimate:
    """Convert `fraction` and its limits, giving rows outside it the weight `complement_weight`."""
    return Estimate(*(value / (value + complement_weight * (1 - value)) for value in fraction))


def compute_confusion_matrices(
    outcome: ArrayLike, score: ArrayLike, thresholds: ArrayLike
) -> list[ConfusionMatrix]:
    """Return one confusion matrix of `score` against `outcome` for each of `thresholds`."""
    is_case, values = np.asarray(outcome, dtype=bool), np.asarray(score, dtype=float)
    cases, controls = values[is_case], values[~is_case]
    positives = (_count_at_or_above(group, thresholds).tolist() for group in (cases, controls))
    return [
        ConfusionMatrix(tp, fp, len(cases) - tp, len(controls) - fp)
        for tp, fp in zip(*positives, strict=True)
    ]


def compute_net_benefit_difference(
    outcome: ArrayLike, first: Flags, second: Flags, threshold: float, control_weight: float = 1
) -> Difference:
    """Test the net benefit of the decisions `first` minus that of `second`, on the same rows."""
    is_case = np.asarray(outcome, dtype=bool)
    utility = np.where(is_case, 1, -control_weight * threshold / (1 - threshold))
    gains = (first.astype(float) - second) * utility
    strata = [gains] if control_weight == 1 else [gains[is_case], gains[~is_case]]
    total = is_case.sum() + control_weight * (~is_case).sum()
    variance = sum(len(stratum) * stratum.var() for stratum in strata if len(stratum))
    return compute_z_test(gains.sum() / total, np.sqrt(variance) / total)


def find_youden_thresholds(outcome: ArrayLike, score: ArrayLike) -> Floats:
    """Return every value of `score` that maximises sensitivity plus specificity, ascending."""
    is_case, values = np.asarray(outcome, dtype=bool), np.asarray(score, dtype=float)
    cases, controls = values[is_case], values[~is_case]
    candidates = np.unique(cases)
    tp, fp = _count_at_or_above(cases, candidates), _count_at_or_above(controls, candidates)
    # Integer arithmetic makes ties exact.
    scaled_index = tp * len(controls) - fp * len(cases)
    return np.asarray(candidates[scaled_index == scaled_index.max()], dtype=float)


def find_equal_sensitivity_threshold(
    outcome: ArrayLike, score: ArrayLike, rule: ArrayLike
) -> float:
    """Return the highest threshold on `score` that detects at least as many cases as `rule`."""
    is_case = np.asarray(outcome, dtype=bool)
    descending = np.append(np.inf, -np.sort(-np.asarray(score, dtype=float)[is_case]))
    return float(descending[np.asarray(rule, dtype=bool)[is_case].sum()])


def estimate_procedures_saved(
    outcome: ArrayLike,
    score: ArrayLike,
    rule: ArrayLike,
    rng: np.random.Generator,
    resamples: int,
    control_weight: float = 1,
) -> Estimate:
    """Return the fraction positive by `rule` minus that by `score`, at equal sensitivity.

    Where rows are tied at the matching threshold, the ROC curve is interpolated: only the
    fraction of them that is needed to equal the sensitivity of `rule` counts as positive. The
    limits come from resampling cases and controls, and matching again in each resample.
    """
    is_case, by_rule = np.asarray(outcome, dtype=bool), np.asarray(rule, dtype=bool)
    values = np.asarray(score, dtype=float)
    descending = -np.sort(-values[is_case])
    rank, shift = by_rule[is_case].sum(), int(_MAX_RANK_SHIFT * np.sqrt(len(descending)))
    cuts = np.unique(descending[max(rank - shift, 0) : rank + shift])
    # Rows between the same two cuts are exchangeable, so a resample is a small table of counts.
    # Band 0 is empty, and represents a threshold at which no row is positive.
    band, band_count = len(cuts) + 1 - cuts.searchsorted(values, "right"), len(cuts) + 2

    def resample_counts(rows: Flags) -> tuple[Integers, Integers]:
        cell = (2 * band + by_rule)[rows]
        counts = np.bincount(cell, minlength=2 * band_count)
        draws = rng.multinomial(len(cell), counts / len(cell), size=resamples)
        tables = np.vstack([counts, draws]).reshape(resamples + 1, -1, 2)
        return tables.sum(axis=2), tables[:, :, 1].sum(axis=1)

    (cases, rule_tp), (controls, rule_fp) = resample_counts(is_case), resample_counts(~is_case)
    tp, fp = cases.cumsum(axis=1), controls.cumsum(axis=1)
    matched_band = (tp >= rule_tp[:, None]).argmax(axis=1)
    matched = np.arange(resamples + 1), matched_band
    surplus = tp[matched] - rule_tp
    saved = control_weight * (rule_fp - fp[matched]) - surplus

    is_at_cut = np.isin(values, cuts)
    has_ties = np.bincount(band, is_at_cut, band_count) > 1
    tied_fraction = np.bincount(band, is_at_cut & ~is_case, band_count) / np.maximum(controls[0], 1)
    tied_controls = controls[matched] * tied_fraction[matched_band]
    tied_weight = has_ties[matched_band] * (cases[matched] + control_weight * tied_controls)
    saved = saved + tied_weight * surplus / np.maximum(cases[matched], 1)

    fractions = saved / (is_case.sum() + control_weight * (~is_case).sum())
    return compute_percentile_limits(fractions[0], fractions[1:])


def _compute_wilson_margins(count: float, total: float) -> Floats:
    """Return the distances from `count` down and up to its Wilson limits, in rows."""
    if total == 0:
        return np.zeros(2)
    half_width = Z_95 * np.sqrt(count * (1 - count / total) + Z_95**2 / 4)
    offset = Z_95**2 * (0.5 - count / total)
    margins: Floats = np.array([half_width - offset, half_width + offset])
    return margins * (total / (total + Z_95**2))


def _count_at_or_above(values: Floats, thresholds: ArrayLike) -> Integers:
    below = np.sort(values).searchsorted(np.asarray(thresholds, dtype=float), "left")
    return np.asarray(len(values) - below, dtype=np.int64)
