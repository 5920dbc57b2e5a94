"""Calibration: the agreement between predicted risks and a binary outcome."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from crcrisk.stats.censoring import CensoredOutcome
from crcrisk.stats.inference import (
    Estimate,
    Floats,
    Integers,
    compute_chi_squared_p_value,
    compute_log_wald_limits,
    compute_wald_limits,
)
from crcrisk.stats.logistic import add_intercept, fit_maximum_likelihood

RISK_GROUPS = 10
_THREE_KNOTS, _FOUR_KNOTS = (0.1, 0.5, 0.9), (0.05, 0.35, 0.65, 0.95)
"""Harrell's default quantiles."""
_MIN_COUNT_FOR_FOUR_KNOTS = 100
_MIN_RISK = 1e-6


class HosmerLemeshow(NamedTuple):
    statistic: float
    groups: int

    def compute_p_value(self, *, in_sample: bool) -> float:
        """Return the p-value, with 2 fewer degrees of freedom if `in_sample`."""
        return compute_chi_squared_p_value(self.statistic, self.groups - 2 * in_sample)


def assign_risk_groups(risk: Floats, groups: int = RISK_GROUPS) -> Integers:
    """Number the quantile groups of `risk` from 0. Ties are not split, so there may be fewer."""
    breaks = np.unique(np.quantile(risk, np.arange(groups + 1) * (1 / groups)))
    interval = breaks[1:-1].searchsorted(risk, "left")
    renumbered = np.cumsum(np.bincount(interval) > 0) - 1
    return np.asarray(renumbered[interval], dtype=np.int64)


def compute_hosmer_lemeshow(outcome: Floats, risk: Floats, group: Integers) -> HosmerLemeshow:
    size, observed, expected = (np.bincount(group, values) for values in (None, outcome, risk))
    with np.errstate(divide="ignore", invalid="ignore"):
        terms = (observed - expected) ** 2 / (expected * (1 - expected / size))
    return HosmerLemeshow(float(terms[observed != expected].sum()), len(size))


def estimate_calibration_intercept(outcome: Floats | CensoredOutcome, risk: Floats) -> Estimate:
    """Estimate the shift in the log odds of `risk` that fits `outcome`, with the slope at 1."""
    if not _has_log_odds(risk):
        return Estimate(np.nan)
    return _estimate_last_coefficient(outcome, np.ones((len(risk), 1)), logit(risk))


def estimate_calibration_slope(outcome: Floats | CensoredOutcome, risk: Floats) -> Estimate:
    """Estimate the coefficient of the log odds of `risk` in a logistic model of `outcome`."""
    if not _has_log_odds(risk):
        return Estimate(np.nan)
    return _estimate_last_coefficient(outcome, add_intercept(logit(risk)))


def estimate_calibration_curve(
    outcome: CensoredOutcome, risk: Floats, at: Floats
) -> list[Estimate]:
    """Estimate the observed risk at the predicted risks `at`, by a restricted cubic spline.

    The result is NaN if `risk` has too few distinct values for the spline, or under separation.
    """
    log_odds, points = (logit(values.clip(_MIN_RISK, 1 - _MIN_RISK)) for values in (risk, at))
    is_large = min(outcome.is_case.sum(), (~outcome.is_case).sum()) >= _MIN_COUNT_FOR_FOUR_KNOTS
    knots = np.unique(np.quantile(log_odds, _FOUR_KNOTS if is_large else _THREE_KNOTS))
    if len(knots) < len(_THREE_KNOTS):
        return [Estimate(np.nan)] * len(at)
    coefficients, covariance = outcome.fit_logistic(_build_spline_design(log_odds, knots))
    return [
        Estimate(*expit(compute_wald_limits(row @ coefficients, np.sqrt(row @ covariance @ row))))
        for row in _build_spline_design(points, knots)
    ]


def estimate_observed_expected(outcome: Floats, risk: Floats) -> Estimate:
    observed, expected = outcome.sum(), risk.sum()
    if not (observed and expected):
        return Estimate(0.0 if expected else np.nan)
    log_se = np.sqrt((1 - observed / len(outcome)) / observed)
    return compute_log_wald_limits(observed / expected, log_se)


def compute_brier_scores(
    outcome: Floats, risk: Floats, weights: Floats | None = None
) -> tuple[float, float]:
    """Return the Brier score, and its relative reduction from predicting the prevalence."""
    error = float(np.average((outcome - risk) ** 2, weights=weights))
    prevalence = float(np.average(outcome, weights=weights))
    return error, 1 - error / (prevalence * (1 - prevalence) or np.nan)


def _has_log_odds(risk: Floats) -> bool:
    return bool(risk.min() > 0 and risk.max() < 1)


def _estimate_last_coefficient(
    outcome: Floats | CensoredOutcome, design: Floats, offset: Floats | None = None
) -> Estimate:
    if isinstance(outcome, CensoredOutcome):
        coefficients, covariance = outcome.fit_logistic(design, offset)
        return compute_wald_limits(coefficients[-1], np.sqrt(covariance[-1, -1]))
    fit = fit_maximum_likelihood(design, outcome, offset=offset)
    if fit.separated or fit.aliased[-1]:
        return Estimate(np.nan)
    return compute_wald_limits(fit.coefficients[-1], fit.standard_errors[-1])


def _build_spline_design(values: Floats, knots: Floats) -> Floats:
    """Return the natural cubic spline basis of `values`, with an intercept."""
    excess = np.maximum(values - knots[:, None], 0)
    cubes = excess * excess * excess
    divided = (cubes[:-1] - cubes[-1]) / (knots[-1] - knots[:-1, None])
    return add_intercept(values - knots.mean(), (divided[:-1] - divided[-1]).T)
