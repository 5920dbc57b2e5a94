"""One Newton step of the elastic net, which minimises a quadratic model plus the penalty."""

from dataclasses import dataclass

import numpy as np

from crcrisk.compiled import compile_reduction
from crcrisk.stats.inference import Flags
from crcrisk.stats.penalised_design import Indices
from crcrisk.stats.penalised_products import Floats

_ROUNDS = 12
_MIN_SWEEPS = 30


@dataclass(frozen=True)
class Curvature:
    """A Hessian over `columns`. If `factored`, `matrix` is R and the Hessian is RR'."""

    columns: Indices
    matrix: Floats
    factored: bool = False

    def compute_diagonal(self) -> Floats:
        if self.factored:
            return np.asarray(np.einsum("ij,ij->i", self.matrix, self.matrix), np.float64)
        return self.matrix.diagonal().astype(np.float64)


def compute_violations(coefficients: Floats, gradient: Floats, l1: Floats, l2: Floats) -> Floats:
    """Return the violation of the optimality condition of each of `coefficients`."""
    violations = np.empty(coefficients.shape)
    _fill_violations(coefficients, gradient, l1, l2, violations)
    return violations


@compile_reduction
def _fill_violations(
    coefficients: Floats, gradient: Floats, l1: Floats, l2: Floats, violations: Floats
) -> None:
    for fit in range(len(violations)):
        for j in range(len(violations[fit])):
            value = coefficients[fit, j]
            slope = gradient[fit, j] + l2[fit, j] * value
            at_zero = max(abs(slope) - l1[fit, j], 0.0)
            violations[fit, j] = abs(slope + np.copysign(l1[fit, j], value)) if value else at_zero


def compute_newton_step(
    curvature: Curvature, start: Floats, gradient: Floats, l1: Floats, l2: Floats, tolerance: Floats
) -> Floats:
    """Return the coefficients that minimise each fit's model, to the gradient `tolerance`.

    Arrays are fits by the columns of `curvature`. Coordinate descent identifies the zero
    coefficients; where collinearity slows it, a linear solve finds the others.
    """
    coefficients = start.copy()
    product = np.zeros((len(start), curvature.matrix.shape[1]), curvature.matrix.dtype)
    unfinished = np.ones(len(start), np.bool_)
    diagonal = curvature.compute_diagonal()
    # About as many sweeps as one solve would cost.
    sweeps = max(_MIN_SWEEPS, int(np.count_nonzero(start[0])) // 4)
    for _ in range(_ROUNDS):
        _run_coordinate_descent(
            curvature.matrix, curvature.factored, diagonal, gradient, l1, l2, tolerance, sweeps,
            coefficients, product, unfinished,
        )  # fmt: skip
        if not unfinished.any():
            break
        for fit in np.flatnonzero(unfinished):
            _solve_support(
                curvature, gradient[fit], l1[fit], l2[fit], coefficients[fit], product[fit]
            )
    return coefficients


@compile_reduction
def _run_coordinate_descent(
    matrix: Floats,
    factored: bool,
    diagonal: Floats,
    gradient: Floats,
    l1: Floats,
    l2: Floats,
    tolerance: Floats,
    sweeps: int,
    coefficients: Floats,
    product: Floats,
    unfinished: Flags,
) -> None:
    """Update `coefficients` in place. `product` holds the accumulated step times `matrix`.

    The loop over fits is innermost, so that each row of `matrix` is read once for all fits.
    """
    fit_count, columns = coefficients.shape
    width = matrix.shape[1]
    max_change = np.zeros(fit_count)
    # Sums and steps in the matrix's dtype keep the inner loops fully vectorised.
    change = np.zeros(1, matrix.dtype)
    no_change = change[0]
    order = np.arange(columns)
    state = 1
    for _ in range(sweeps):
        for index in range(columns):
            # A fixed order is many times slower on columns that share a common factor.
            state = state * 48271 % 2147483647
            other = index + state % (columns - index)
            j = order[other]
            order[other] = order[index]
            order[index] = j
            for fit in range(fit_count):
                curvature = diagonal[j] + l2[fit, j]
                if not unfinished[fit] or curvature <= 0:
                    continue
                slope = gradient[fit, j]
                if factored:
                    dot_product = no_change
                    for i in range(width):
                        dot_product += matrix[j, i] * product[fit, i]
                    slope += dot_product
                else:
                    slope += product[fit, j]
                target = diagonal[j] * coefficients[fit, j] - slope
                excess = abs(target) - l1[fit, j]
                updated = np.copysign(excess, target) / curvature if excess > 0 else 0.0
                step = updated - coefficients[fit, j]
                if step == 0:
                    continue
                coefficients[fit, j] = updated
                max_change[fit] = max(max_change[fit], abs(step) * curvature)
                change[0] = step
                cast_step = change[0]
                for i in range(width):
                    product[fit, i] += cast_step * matrix[j, i]
        is_unfinished = False
        for fit in range(fit_count):
            unfinished[fit] = max_change[fit] > tolerance[fit]
            is_unfinished |= max_change[fit] > tolerance[fit]
            max_change[fit] = 0
        if not is_unfinished:
            return


def _solve_support(
    curvature: Curvature,
    gradient: Floats,
    l1: Floats,
    l2: Floats,
    coefficients: Floats,
    product: Floats,
) -> None:
    """Minimise over the non-zero `coefficients` in place, dropping any that reaches zero."""
    support = np.flatnonzero(coefficients)
    rows = curvature.matrix[support].astype(np.float64)
    if not 0 < len(support) <= 2 * rows.shape[1]:
        return
    hessian = rows @ rows.T if curvature.factored else rows[:, support]
    slope = gradient[support] + (rows @ product if curvature.factored else product[support])
    values = coefficients[support]
    slope += l2[support] * values + l1[support] * np.sign(values)
    # The jitter keeps the step finite along exactly collinear columns.
    jitter = np.finfo(curvature.matrix.dtype).eps ** (2 / 3) * hessian.diagonal().max()
    hessian[np.diag_indices_from(hessian)] += l2[support] + jitter + np.finfo(np.float32).tiny
    inverse = np.linalg.inv(hessian)
    direction = -inverse @ slope
    while True:
        crossing = np.flatnonzero((values * (values + direction) < 0) & (l1[support] > 0))
        if not len(crossing):
            break
        fractions = -values[crossing] / direction[crossing]
        j, fraction = crossing[fractions.argmin()], fractions.min()
        values += fraction * direction
        column = inverse[:, j] / inverse[j, j]
        direction = (1 - fraction) * (direction - column * direction[j])
        inverse -= np.outer(column, inverse[j])
        values[j] = direction[j] = inverse[j] = inverse[:, j] = 0
    values += direction
    product += (values - coefficients[support]) @ rows
    coefficients[support] = values
