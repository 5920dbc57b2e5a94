"""Logistic regression, with Firth's penalty where the data are separated.

A `design` matrix includes its intercept column, and is fastest in column-major order, as
`add_intercept` returns it. `weights` are frequencies: a weight of 2 equals a repeated row.
"""

import numpy as np
from numpy.typing import ArrayLike

from crcrisk.stats.inference import Z_95, Estimate, Floats, compute_chi_squared_p_value
from crcrisk.stats.newton import Iterate, Likelihood, LogisticFit

# Convergence tolerance when only the maximum log-likelihood is needed, not the coefficients.
_OBJECTIVE_TOLERANCE = 1e-9
# An optimum whose root deviance is within this distance of a limit becomes the next warm start.
_NEAR_LIMIT = 0.05
_MAX_TRIALS = 500


def add_intercept(*columns: ArrayLike) -> Floats:
    """Return a design matrix of ones followed by `columns`, which are vectors or matrices."""
    blocks = [np.atleast_2d(np.asarray(block, dtype=float).T) for block in columns]
    return np.ascontiguousarray(np.vstack([np.ones(blocks[0].shape[1]), *blocks])).T


def fit_logistic(
    design: Floats,
    outcome: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    start: Floats | None = None,
) -> LogisticFit:
    """Fit by maximum likelihood or, if there is no maximum, with Firth's penalty."""
    likelihood = Likelihood(design, outcome, weights, offset)
    fit = likelihood.fit(start, firth=False)
    return likelihood.fit(None, firth=True, separated=True) if fit.separated else fit


def fit_maximum_likelihood(
    design: Floats,
    outcome: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    start: Floats | None = None,
) -> LogisticFit:
    """Fit with no penalty. If the result is `separated`, only its likelihood is valid."""
    return Likelihood(design, outcome, weights, offset).fit(start, firth=False)


def estimate_profile_limits(
    design: Floats, outcome: ArrayLike, fit: LogisticFit, column: int
) -> tuple[Estimate, float]:
    """Return the profile-likelihood limits and p-value of `column` (Heinze and Schemper, 2002)."""
    likelihood = Likelihood(design, outcome, None, None)
    index = int((~fit.aliased)[:column].sum())
    best = fit.coefficients[~fit.aliased]
    free = np.arange(len(best)) != index
    tangent = fit.covariance[column, ~fit.aliased] / fit.covariance[column, column]

    def compute_profile_deviance(shift: float, direction: Floats) -> tuple[float, Iterate]:
        optimum, _ = likelihood.maximise_objective(
            best + shift * direction, fit.firth, free, _OBJECTIVE_TOLERANCE
        )
        return max(2 * (fit.log_likelihood - optimum.objective), 0), optimum

    def find_limit(side: int) -> float:
        # Newton's method on the root of the deviance, which is nearly linear in the coefficient.
        # A penalised likelihood may have local maxima, so each fit starts along the last direction.
        inside, outside, direction = 0.0, np.inf, tangent
        distance = fit.standard_errors[column]
        for _ in range(_MAX_TRIALS):
            deviance, optimum = compute_profile_deviance(side * distance, direction)
            root = np.sqrt(deviance)
            if abs(root - Z_95) < 1e-6 or outside - inside < 1e-8:
                return float(optimum.coefficients[index])
            if root < Z_95 + _NEAR_LIMIT:
                direction = (optimum.coefficients - best) / (side * distance)
            inside, outside = (distance, outside) if root < Z_95 else (inside, distance)
            step = (Z_95 - root) * root / (-side * optimum.gradient[index])
            distance = min(distance + step, 2 * distance)
            if not inside < distance < outside:
                distance = (inside + outside) / 2 if outside < np.inf else 2 * inside
        return np.nan

    limits = Estimate(float(best[index]), find_limit(-1), find_limit(1))
    return limits, compute_chi_squared_p_value(
        compute_profile_deviance(-best[index], tangent)[0], 1
    )


def compute_null_log_likelihood(events: float, n: float) -> float:
    """Return the log-likelihood of the intercept-only model of `events` among `n` rows."""
    return float(sum(count * np.log(count / n) for count in (events, n - events) if count > 0))


def compute_generalised_r2(log_likelihood: float, events: float, n: float) -> tuple[float, float]:
    """Return the Cox-Snell and Nagelkerke R2 of a model with `log_likelihood`."""
    null = compute_null_log_likelihood(events, n)
    cox_snell = -np.expm1(2 * (null - log_likelihood) / n)
    return float(cox_snell), float(cox_snell / -np.expm1(2 * null / n))
