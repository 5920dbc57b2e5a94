"""Minimum sample sizes for developing and for validating a prediction model.

Development follows Riley and others (2019), doi:10.1002/sim.7992, with the conventions of their
package pmsampsize. Validation follows Riley and others (2021), doi:10.1002/sim.9025. Every input
is a planned value, so that the calculation never depends on the fit that it justifies.
"""

from collections.abc import Callable
from math import asinh, ceil, exp, expm1, inf, log, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from crcrisk.errors import CrcriskError
from crcrisk.stats.inference import Floats
from crcrisk.stats.logistic import compute_null_log_likelihood

SHRINKAGE = 0.9
DEFAULT_NAGELKERKE_R2 = 0.15
"""The value that Riley and others (2020) recommend when no earlier model suggests one."""
_MAX_R2_OPTIMISM = 0.05
_RISK_MARGIN = 0.05
_Z = 1.96
_QUADRATURE_POINTS = 100


class SampleSize(NamedTuple):
    criteria: dict[str, int]
    """The number of people that each criterion requires."""
    event_fraction: float
    cox_snell_r2: float = np.nan

    @property
    def n(self) -> int:
        return max(self.criteria.values())

    @property
    def events(self) -> float:
        return self.n * self.event_fraction


def plan_development(
    parameter_count: int,
    prevalence: float | None = None,
    *,
    auc: float | None = None,
    cox_snell_r2: float | None = None,
    nagelkerke_r2: float | None = None,
    shrinkage: float = SHRINKAGE,
    event_rate: float | None = None,
    mean_follow_up: float | None = None,
    horizon: float | None = None,
) -> SampleSize:
    """Return the minimum sample size for fitting a model.

    Args:
        parameter_count: Candidate parameters, with dummy and spline terms but no intercept.
        prevalence: The fraction with a binary outcome.
        auc: The anticipated AUC. Supply at most one of `auc`, `cox_snell_r2` and `nagelkerke_r2`.
        shrinkage: The minimum acceptable expected calibration slope.
        event_rate: For time to event, the outcomes per unit of person-time. `mean_follow_up` and
            `horizon` are in the same unit.
    """
    _validate_range("parameters", parameter_count, 0, inf)
    _validate_range("shrinkage", shrinkage, 0, 1)
    if prevalence is not None and (event_rate, mean_follow_up, horizon) == (None, None, None):
        event_fraction = _validate_range("prevalence", prevalence, 0, 1)
        max_r2 = -expm1(2 * compute_null_log_likelihood(prevalence, 1))
        risk_size = (_Z / _RISK_MARGIN) ** 2 * prevalence * (1 - prevalence)
    elif prevalence is None and not (
        event_rate is None or mean_follow_up is None or horizon is None
    ):
        _validate_range("event_rate", event_rate, 0, inf)
        _validate_range("horizon", horizon, 0, inf)
        event_fraction = event_rate * mean_follow_up
        _validate_range("event_rate * mean_follow_up", event_fraction, 0, 1)
        max_r2 = -expm1(2 * event_fraction * (log(event_fraction) - 1))
        # The rate's lower limit is further from the risk than its upper limit.
        rate_margin = log(exp(-event_rate * horizon) + _RISK_MARGIN) / horizon + event_rate
        risk_size = (_Z / rate_margin) ** 2 * event_rate / mean_follow_up
    else:
        raise CrcriskError(
            "Supply either `prevalence` for a binary outcome, or all of `event_rate`, "
            "`mean_follow_up` and `horizon` for time to event."
        )
    if sum(value is not None for value in (auc, cox_snell_r2, nagelkerke_r2)) > 1:
        raise CrcriskError("Supply only one of `auc`, `cox_snell_r2` and `nagelkerke_r2`.")
    if auc is not None:
        cox_snell_r2 = _convert_auc_to_r2(auc, event_fraction)
    elif cox_snell_r2 is None:
        fraction = DEFAULT_NAGELKERKE_R2 if nagelkerke_r2 is None else nagelkerke_r2
        cox_snell_r2 = _validate_range("nagelkerke_r2", fraction, 0, 1) * max_r2
    r2 = _validate_range(
        "cox_snell_r2", cox_snell_r2, 0, min(shrinkage, max_r2), " at this prevalence and shrinkage"
    )

    def count_people(factor: float) -> int:
        return ceil(parameter_count / ((factor - 1) * log(1 - r2 / factor)))

    criteria = {
        "shrinkage": count_people(shrinkage),
        "optimism": count_people(r2 / (r2 + _MAX_R2_OPTIMISM * max_r2)),
        "overall_risk": ceil(risk_size),
    }
    return SampleSize(criteria, event_fraction, r2)


def plan_validation(
    prevalence: float,
    auc: float,
    *,
    threshold: float | None = None,
    observed_expected_width: float = 0.2,
    slope_width: float = 0.2,
    auc_width: float = 0.1,
    net_benefit_width: float = 0.2,
) -> SampleSize:
    """Return the minimum sample size for validating a calibrated model of a binary outcome.

    Each `*_width` is the target width of a 95% interval. With `threshold`, the standardised net
    benefit (net benefit / `prevalence`) at that risk is a fourth criterion.
    """
    _validate_range("prevalence", prevalence, 0, 1)
    _validate_range("observed_expected_width", observed_expected_width, 0, inf)
    _validate_range("slope_width", slope_width, 0, inf)
    _validate_range("auc_width", auc_width, 0, 1)
    _validate_range("net_benefit_width", net_benefit_width, 0, inf)
    odds, variance = prevalence / (1 - prevalence), prevalence * (1 - prevalence)

    def compute_information(power: int) -> float:
        return _integrate_log_odds(lambda x: x**power * expit(x) * expit(-x), auc, prevalence)

    constant, cross, square = map(compute_information, range(3))
    # Newcombe's variance of the AUC is (linear * n + offset) / n^2.
    pair_term = (1 - auc) / (2 - auc) + auc / (1 + auc)
    scale = auc * (1 - auc) / variance * (2 * _Z / auc_width) ** 2
    linear, offset = scale * pair_term / 2, scale * (1 - pair_term)
    sizes = {
        "observed_expected": (_Z / asinh(observed_expected_width / 2)) ** 2 / odds,
        "calibration_slope": (2 * _Z / slope_width) ** 2 / (square - cross**2 / constant),
        "auc": (linear + sqrt(linear**2 + 4 * offset)) / 2,
    }
    if threshold is not None:
        _validate_range("threshold", threshold, 0, 1)
        separation = sqrt(2) * ndtri(auc)
        cut = (logit(threshold) - log(odds)) / separation + separation / 2
        sensitivity, specificity = ndtr(separation - cut), ndtr(cut)
        weight = threshold / (1 - threshold) / odds
        sizes["net_benefit"] = (2 * _Z / net_benefit_width) ** 2 * (
            sensitivity * (1 - sensitivity) / prevalence
            + weight**2 * specificity * (1 - specificity) / (1 - prevalence)
            + weight**2 * (1 - specificity) ** 2 / variance
        )
    return SampleSize({name: ceil(size) for name, size in sizes.items()}, prevalence)


def _convert_auc_to_r2(auc: float, prevalence: float) -> float:
    def compute_entropy(log_odds: Floats) -> Floats:
        return np.asarray(np.logaddexp(0, log_odds) - expit(log_odds) * log_odds)

    entropy = _integrate_log_odds(compute_entropy, auc, prevalence)
    return -expm1(2 * (compute_null_log_likelihood(prevalence, 1) + entropy))


def _integrate_log_odds(
    function: Callable[[Floats], Floats], auc: float, prevalence: float
) -> float:
    """Return the mean of `function` over calibrated log odds that are normal in each class."""
    separation = sqrt(2) * ndtri(_validate_range("auc", auc, 0.5, 1))
    nodes, weights = np.polynomial.hermite_e.hermegauss(_QUADRATURE_POINTS)
    controls = logit(prevalence) + separation * (nodes - separation / 2)
    values = (1 - prevalence) * function(controls) + prevalence * function(controls + separation**2)
    return float(np.average(values, weights=weights))


def _validate_range(name: str, value: float, lower: float, upper: float, scope: str = "") -> float:
    if not lower < value < upper:
        bounds = f"above {lower:g}" + ("" if upper == inf else f" and below {upper:.4g}")
        hint = f" Write {value:g}% as {value / 100:g}." if upper == 1 and 1 < value < 100 else ""
        raise CrcriskError(f"`{name}` must be {bounds}{scope}, got {value:g}.{hint}")
    return value
