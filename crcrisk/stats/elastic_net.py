"""Elastic-net logistic regression, with glmnet's objective and scaling.

It minimises -LL / n + penalty * sum(v * ((1 - alpha) / 2 * b^2 + alpha * |b|)) over standardised
columns, where the penalty factors v are rescaled to sum to the number of columns (Friedman,
Hastie and Tibshirani 2010, doi:10.18637/jss.v033.i01).
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import logit
from threadpoolctl import threadpool_limits

from crcrisk.errors import CrcriskError
from crcrisk.stats.penalised_design import StandardisedDesign, standardise_design
from crcrisk.stats.penalised_products import Floats
from crcrisk.stats.penalised_solver import Solver

TOLERANCE = 1e-10
"""The largest violation of an optimality condition, on the standardised scale."""
MAX_STEPS = 200
_SINGLE_PRECISION_TOLERANCE = 1e-6
"""The minimum tolerance at which float32, which is twice as fast, is accurate enough."""
_MIN_ALPHA_FOR_GRID = 1e-3


@dataclass(frozen=True)
class RegularisationPath:
    """Solutions on the original scale of the columns, with one row for each penalty."""

    penalties: Floats
    intercepts: Floats
    coefficients: Floats
    converged: NDArray[np.bool_]


@dataclass(frozen=True)
class ElasticNetProblem:
    """A standardised design and its penalty factors, shared by several weighted fits."""

    design: StandardisedDesign
    factors: Floats
    """Fits by columns: the weight of |b| in the penalty, apart from alpha."""
    squared_factors: Floats
    tolerance: Floats
    max_steps: int

    def compute_max_penalty(self, alpha: float) -> float:
        """Return the minimum penalty at which every penalised coefficient of fit 0 is zero.

        Ridge (`alpha` = 0) has no such penalty. As in glmnet, a large one is derived from the
        intercept-only fit.
        """
        factors = self.factors[0]
        point = self._unpenalised_fit if alpha else self._fit_intercept()
        slopes = np.abs(point.gradient[0])[factors > 0] / factors[factors > 0]
        return float(slopes.max(initial=0)) / max(alpha, _MIN_ALPHA_FOR_GRID)

    def solve_paths(
        self, alpha: float, penalties: ArrayLike, advance: Callable[[float], None] | None = None
    ) -> list[RegularisationPath]:
        """Return one path for each fit. `penalties` should descend, for the warm starts."""
        penalties = np.asarray(penalties, np.float64)
        if not 0 <= alpha <= 1:
            raise CrcriskError(f"alpha is {alpha}. Give 0 (ridge), 1 (lasso) or a value between.")
        if not (np.isfinite(penalties) & (penalties >= 0)).all():
            raise CrcriskError("Each penalty must be a finite number, 0 or more.")
        return self._follow_path(self._unpenalised_fit.coefficients, alpha, penalties, advance)

    def refine_solution(
        self, alpha: float, approximate: RegularisationPath, index: int
    ) -> RegularisationPath:
        """Solve the penalty at `index` of the path `approximate` to the full tolerance."""
        start = self.design.scale_coefficients(
            approximate.intercepts[index], approximate.coefficients[index]
        )
        return self._follow_path(start[None], alpha, approximate.penalties[[index]], None)[0]

    def _follow_path(
        self,
        start: Floats,
        alpha: float,
        penalties: Floats,
        advance: Callable[[float], None] | None,
    ) -> list[RegularisationPath]:
        solver = Solver(self.design, self.tolerance, self.max_steps, start)
        solutions, converged = [], []
        for penalty, momentum in zip(penalties, _compute_momenta(penalties, alpha), strict=True):
            l1 = np.where(self.design.deviations > 0, penalty * alpha * self.factors, np.inf)
            l2 = penalty * (1 - alpha) * self.squared_factors
            converged.append(solver.solve(l1, l2, momentum))
            solutions.append(solver.coefficients.copy())
            if advance:
                advance(1)
        intercepts, slopes = self.design.unscale_coefficients(np.stack(solutions, axis=1))
        return [
            RegularisationPath(penalties, *parts)
            for parts in zip(intercepts, slopes, np.stack(converged, axis=1), strict=True)
        ]

    def _fit_intercept(self) -> Solver:
        start = np.zeros(self.factors.shape)
        start[:, 0] = logit(
            (self.design.weights * self.design.outcome).sum(axis=1, dtype=np.float64)
        )
        return Solver(self.design, self.tolerance, self.max_steps, start)

    @cached_property
    def _unpenalised_fit(self) -> Solver:
        solver = self._fit_intercept()
        unpenalised = (self.factors == 0) & (self.design.deviations > 0)
        solver.solve(np.where(unpenalised, 0, np.inf), np.zeros(unpenalised.shape))
        return solver


@contextmanager
def prepare_problem(
    x: ArrayLike,
    outcome: ArrayLike,
    *,
    penalty_factor: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    standardise: bool = True,
    tolerance: ArrayLike = TOLERANCE,
    max_steps: int = MAX_STEPS,
) -> Iterator[ElasticNetProblem]:
    """Set up one fit, or one for each row of `weights`, whose first row must cover all data."""
    x, outcome = np.asarray(x), np.asarray(outcome, np.float64)
    weights = np.atleast_2d(np.ones(len(x)) if weights is None else np.asarray(weights, np.float64))
    if not np.isin(outcome, (0, 1)).all():
        raise CrcriskError("The outcome must be 0 or 1 in every row.")
    if not ((weights @ outcome > 0) & (weights @ (1 - outcome) > 0)).all():
        raise CrcriskError("The outcome has only one class in the rows to be fitted.")
    factors = _rescale_factors(penalty_factor, x.shape[1])
    tolerances = np.broadcast_to(np.asarray(tolerance, np.float64), len(weights))
    dtype = np.float32 if tolerances.min() >= _SINGLE_PRECISION_TOLERANCE else np.float64
    # Multithreaded BLAS would make the rounding of its sums depend on the thread count.
    with threadpool_limits(limits=1, user_api="blas"):
        design = standardise_design(x, outcome, weights, dtype)
        # The columns are scaled once for all fits, so each fit's scaling is in its penalty.
        units = design.deviations if standardise else np.append(1, 1 / design.scales)[None]
        units = np.broadcast_to(units, design.deviations.shape)
        yield ElasticNetProblem(design, factors * units, factors * units**2, tolerances, max_steps)


def _compute_momenta(penalties: Floats, alpha: float) -> Floats:
    """Return the ratio of each step in `penalties` to the previous one, for extrapolation."""
    steps = np.diff(penalties)
    ratios = np.divide(steps[1:], steps[:-1], out=np.zeros_like(steps[1:]), where=steps[:-1] != 0)
    momenta = np.where((ratios > 0.5) & (ratios < 1.5), ratios if alpha else 1, 0)
    return np.concatenate([[0, 0], momenta])[: len(penalties)]


def _rescale_factors(penalty_factor: ArrayLike | None, column_count: int) -> Floats:
    """Return 0 for the intercept, then `penalty_factor` rescaled to sum to `column_count`."""
    factors = (
        np.ones(column_count) if penalty_factor is None else np.asarray(penalty_factor, np.float64)
    )
    if factors.shape != (column_count,) or not (np.isfinite(factors) & (factors >= 0)).all():
        raise CrcriskError(f"penalty_factor needs {column_count} finite numbers, each 0 or more.")
    return np.append(0, factors * column_count / (factors.sum() or 1))


def build_penalty_grid(max_penalty: float, count: int, min_ratio: float) -> Floats:
    """Return `count` log-spaced penalties from `max_penalty` down to `min_ratio` times it."""
    return max_penalty * np.geomspace(1, min_ratio, count)
