"""Pooling of estimates: random-effects meta-analysis, and Rubin's rules for imputations."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from crcrisk.errors import CrcriskError
from crcrisk.stats.inference import TAIL, Estimate, Floats, compute_wald_limits

_GRID_SIZE = 200
_BISECTION_COUNT = 60


class MetaAnalysis(NamedTuple):
    pooled: Estimate
    prediction: Estimate
    """The range of the true value in a new group."""
    tau2: float
    """The variance between groups."""
    i2: float
    """The fraction of the total variance that is between groups."""
    group_count: int


class PooledImputations(NamedTuple):
    estimates: Floats
    covariance: Floats
    degrees_of_freedom: Floats

    @property
    def standard_errors(self) -> Floats:
        return np.sqrt(np.diag(self.covariance))

    def estimate_limits(self, index: int) -> Estimate:
        """Return the estimate at `index` with limits from its t distribution."""
        quantile = stdtrit(self.degrees_of_freedom[index], 1 - TAIL)
        return compute_wald_limits(self.estimates[index], self.standard_errors[index], quantile)

    def compute_p_value(self, index: int) -> float:
        """Return the two-sided p-value of the estimate at `index`."""
        statistic = self.estimates[index] / self.standard_errors[index]
        return float(2 * stdtr(self.degrees_of_freedom[index], -abs(statistic)))


def pool_random_effects(estimates: ArrayLike, standard_errors: ArrayLike) -> MetaAnalysis:
    """Pool `estimates` by REML, with Hartung-Knapp limits on k - 1 degrees of freedom.

    A group is skipped if its estimate is not finite or its standard error is not positive.
    With fewer than two groups every result is NaN.
    """
    values, errors = np.asarray(estimates, dtype=float), np.asarray(standard_errors, dtype=float)
    is_valid = np.isfinite(values) & np.isfinite(errors) & (errors > 0)
    values, variances, count = values[is_valid], errors[is_valid] ** 2, int(is_valid.sum())
    if count < 2:
        return MetaAnalysis(Estimate(np.nan), Estimate(np.nan), np.nan, np.nan, count)
    tau2 = _estimate_reml_variance(values, variances)
    weights = 1 / (variances + tau2)
    mean = float(np.average(values, weights=weights))
    variance = np.average((values - mean) ** 2, weights=weights) / (count - 1)
    quantile = stdtrit(count - 1, 1 - TAIL)
    precisions = 1 / variances
    within = (count - 1) / (precisions.sum() - precisions @ precisions / precisions.sum())
    return MetaAnalysis(
        compute_wald_limits(mean, np.sqrt(variance), quantile),
        compute_wald_limits(mean, np.sqrt(variance + tau2), quantile),
        tau2,
        float(tau2 / (tau2 + within)),
        count,
    )


def pool_imputations(
    estimates: ArrayLike, covariances: ArrayLike, complete_df: float = np.inf
) -> PooledImputations:
    """Combine the fits to m imputed data sets, with Barnard-Rubin degrees of freedom.

    Args:
        estimates: Shape (m, parameters).
        covariances: Shape (m, parameters, parameters).
        complete_df: The residual degrees of freedom if no value were missing.
    """
    values = np.asarray(estimates, dtype=float)
    count = len(values)
    if count < 2:
        raise CrcriskError(f"Rubin's rules need at least 2 imputations, got {count}.")
    between = (1 + 1 / count) * np.atleast_2d(np.cov(values, rowvar=False))
    total = np.mean(np.asarray(covariances, dtype=float), axis=0) + between
    missing_fraction = np.diag(between) / np.diag(total)
    observed_df = complete_df * (1 - 2 / (complete_df + 3)) * (1 - missing_fraction)
    with np.errstate(divide="ignore"):
        df = 1 / (missing_fraction**2 / (count - 1) + 1 / observed_df)
    return PooledImputations(values.mean(axis=0), total, df)


def _estimate_reml_variance(values: Floats, variances: Floats) -> float:
    """Maximise the restricted likelihood on a grid, as it can be multimodal, then by bisection."""

    def evaluate_likelihood(tau2: float) -> tuple[float, float]:
        weights = 1 / (variances + tau2)
        total = weights.sum()
        squares = (values - weights @ values / total) ** 2
        objective = np.log(weights).sum() - np.log(total) - weights @ squares
        return objective, float(weights**2 @ squares - total + weights @ weights / total)

    max_tau2 = 2 * np.ptp(values) ** 2 + variances.max()
    grid = np.append(0, np.geomspace(1e-4 * variances.min(), max_tau2, _GRID_SIZE))
    best = int(np.argmax([evaluate_likelihood(tau2)[0] for tau2 in grid]))
    lower, upper = grid[max(best - 1, 0)], grid[min(best + 1, _GRID_SIZE)]
    for _ in range(_BISECTION_COUNT):
        middle = (lower + upper) / 2
        lower, upper = (middle, upper) if evaluate_likelihood(middle)[1] > 0 else (lower, middle)
    return float(lower)
