"""Statistics that carry their influence function, for standard errors by the delta method."""

from dataclasses import dataclass

import numpy as np

from crcrisk.stats.inference import (
    Difference,
    Estimate,
    Floats,
    compute_wald_limits,
    compute_z_test,
    estimate_proportion,
)


@dataclass(frozen=True)
class Statistic:
    """An estimate and each row's influence on it.

    Arithmetic on statistics of the same rows propagates the influence, so the standard error of
    a ratio or of a paired difference includes the covariance.
    """

    value: float
    influence: Floats

    @property
    def standard_error(self) -> float:
        return float(np.linalg.norm(self.influence) / (len(self.influence) or np.nan))

    @property
    def limits(self) -> Estimate:
        return compute_wald_limits(self.value, self.standard_error)

    @property
    def z_test(self) -> Difference:
        return compute_z_test(self.value, self.standard_error)

    def estimate_proportion(self, row_count: float) -> Estimate:
        """Return Clopper-Pearson limits at the effective sample size (Korn and Graubard, 1998).

        `row_count` is the sample size to use when the proportion is 0 or 1.
        """
        value = min(max(self.value, 0), 1)
        if np.isnan(value):
            return Estimate(np.nan)
        if 1e-12 < value < 1 - 1e-12:
            row_count = value * (1 - value) / self.standard_error**2
        return estimate_proportion(value * row_count, row_count)._replace(estimate=value)

    def __add__(self, other: Statistic) -> Statistic:
        return Statistic(self.value + other.value, self.influence + other.influence)

    def __sub__(self, other: Statistic) -> Statistic:
        return Statistic(self.value - other.value, self.influence - other.influence)

    def __mul__(self, factor: float) -> Statistic:
        return Statistic(self.value * factor, self.influence * factor)

    def __truediv__(self, other: Statistic) -> Statistic:
        denominator = other.value or np.nan
        ratio = self.value / denominator
        return Statistic(ratio, (self.influence - ratio * other.influence) / denominator)


def estimate_mean(values: Floats) -> Statistic:
    """Return the mean of `values` with its influence function."""
    mean = float(values.mean())
    return Statistic(mean, values - mean)
