"""A paired bootstrap of AUCs, in which every score is evaluated on the same resamples.

Resampling is stratified by outcome, so every resample has both classes. A resample is a vector of
counts, so each score is sorted only once.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from crcrisk.errors import CrcriskError
from crcrisk.stats.auc import compute_auc
from crcrisk.stats.inference import (
    Difference,
    Estimate,
    Flags,
    Floats,
    Integers,
    compute_percentile_limits,
    compute_z_test,
)

RESAMPLES = 1000


@dataclass(frozen=True)
class ResampledAucs:
    estimates: Mapping[str, float]
    resampled: Mapping[str, Floats]

    def estimate_auc(self, name: str) -> Estimate:
        """Return the AUC of the score `name`, with percentile limits."""
        return compute_percentile_limits(self.estimates[name], self.resampled[name])

    def compare_aucs(self, first: str, second: str) -> Difference:
        """Test the AUC of `first` minus that of `second`, using the bootstrap standard error."""
        resampled = self.resampled[first] - self.resampled[second]
        resampled = resampled[np.isfinite(resampled)]
        se = resampled.std(ddof=1) if len(resampled) > 1 else np.nan
        return compute_z_test(self.estimates[first] - self.estimates[second], se)


def bootstrap_aucs(
    outcome: ArrayLike, scores: Mapping[str, ArrayLike], *, resamples: int = RESAMPLES, seed: int
) -> ResampledAucs:
    """Bootstrap the AUC of each of `scores`. If `outcome` has one class, every result is NaN."""
    is_case, columns = sort_rows(outcome, np.column_stack(list(scores.values())))
    estimates = dict(zip(scores, (compute_auc(is_case, c) for c in columns.T), strict=True))
    resampled = np.full((len(scores), resamples), np.nan)
    case_count, control_count = int(is_case.sum()), int((~is_case).sum())
    if case_count and control_count:
        rankings = [_Ranking(score[:control_count], score[control_count:]) for score in columns.T]
        draws = draw_resample_counts(control_count, case_count, resamples, seed)
        for index, counts in enumerate(draws):
            resampled[:, index] = [ranking.compute_auc(*counts) for ranking in rankings]
    return ResampledAucs(estimates, dict(zip(scores, resampled, strict=True)))


def sort_rows(outcome: ArrayLike, columns: ArrayLike) -> tuple[Flags, Floats]:
    """Sort by `outcome` and then `columns`, so that resamples do not depend on the row order."""
    is_case, values = np.asarray(outcome, dtype=bool), np.asarray(columns, dtype=float)
    if np.isnan(values).any():
        raise CrcriskError("An AUC can't be computed from missing values.")
    order = np.lexsort([*values.T[::-1], is_case])
    return is_case[order], values[order]


def draw_resample_counts(
    control_count: int, case_count: int, resamples: int, seed: int
) -> Iterator[tuple[Integers, Integers]]:
    """Yield, for each resample, the number of times that each control and each case is drawn."""
    rng = np.random.default_rng(seed)
    for _ in range(resamples):
        yield (
            np.bincount(rng.integers(control_count, size=control_count), minlength=control_count),
            np.bincount(rng.integers(case_count, size=case_count), minlength=case_count),
        )


class _Ranking:
    """The position of each case among the sorted controls."""

    def __init__(self, controls: Floats, cases: Floats) -> None:
        self.order = np.argsort(controls, kind="stable")
        ascending = controls[self.order]
        self.below = ascending.searchsorted(cases, "left")
        self.not_above = ascending.searchsorted(cases, "right")
        self.cumulative = np.zeros(len(controls) + 1, np.int64)

    def compute_auc(self, control_counts: Integers, case_counts: Integers) -> float:
        np.cumsum(control_counts.take(self.order), out=self.cumulative[1:])
        bounds = self.cumulative.take(self.below) + self.cumulative.take(self.not_above)
        return float(case_counts @ bounds / (2 * len(control_counts) * len(case_counts)))
