"""Proximal Newton's method for several elastic-net fits that are solved together.

Two matrix products give every fit's gradient in one pass over the data. The Hessian is expensive,
and an inexact one only slows convergence, so the fits share one and reuse it. A fit that converges
slowly gets a separate Hessian. Convergence is always tested on the exact gradient.
"""

from typing import NamedTuple

import numpy as np

from crcrisk.stats.inference import Flags
from crcrisk.stats.penalised_design import Indices, StandardisedDesign, map_in_order
from crcrisk.stats.penalised_products import Floats
from crcrisk.stats.penalised_step import Curvature, compute_newton_step, compute_violations

_STEP_ACCURACY = 0.03
"""A step is refined until its quadratic model's violation is this fraction of the fit's."""
_HALVINGS = 30
_ROWS_PER_COLUMN_FOR_GRAM = 4
_COLUMNS_PER_STEP_OF_COST = 10
"""Computing a Hessian costs about one step for this many columns."""
_MIN_COLUMNS_FOR_THREADS = 150
_FITS_PER_THREAD = 6


class _Iterate(NamedTuple):
    coefficients: Floats
    gradient: Floats


class Solver:
    """Each fit's current coefficients, which warm-start the next penalty. Fit 0 has every row."""

    def __init__(
        self, design: StandardisedDesign, tolerance: Floats, max_steps: int, start: Floats
    ) -> None:
        self.design, self.tolerance, self.max_steps = design, tolerance, max_steps
        fits, columns = design.deviations.shape
        self.coefficients = start.astype(np.float64)
        self.loss, self.gradient = design.compute_loss_and_gradient(
            self.coefficients, np.arange(fits)
        )
        self._previous = _Iterate(self.coefficients.copy(), self.gradient.copy())
        self._shared: Curvature | None = None
        self._separate: dict[int, Curvature] = {}
        # A Hessian is recomputed when the steps wasted by its inexactness exceed its cost.
        self._hessian_cost = 1 + columns / _COLUMNS_PER_STEP_OF_COST
        self._wasted, self._shared_wasted = np.zeros(fits), 0.0

    def solve(self, l1: Floats, l2: Floats, momentum: float = 0) -> Flags:
        """Minimise loss + `l1` |b| + `l2` b^2 / 2, and return which fits converged.

        The penalties are fits by columns, and an infinite `l1` fixes a coefficient at zero. The
        first step extrapolates the previous call's change by the factor `momentum`.
        """
        current = _Iterate(self.coefficients, self.gradient)
        extrapolated = _Iterate(
            *(a + momentum * (a - b) for a, b in zip(current, self._previous, strict=True))
        )
        self._previous = _Iterate(self.coefficients.copy(), self.gradient.copy())
        violations = compute_violations(*current, l1, l2).max(axis=1)
        for step in range(self.max_steps):
            fits = np.flatnonzero(violations > self.tolerance)
            if not len(fits):
                break
            self._search_line(
                fits, self._propose_step(fits, current if step else extrapolated, l1, l2), l1, l2
            )
            previous_violations, violations = (
                violations,
                compute_violations(*current, l1, l2).max(axis=1),
            )
            self._count_wasted_steps(fits, violations[fits] / previous_violations[fits])
        return np.asarray(violations <= self.tolerance)

    def _count_wasted_steps(self, fits: Indices, ratios: Floats) -> None:
        """Count the steps lost where `ratios` (new over old violation) exceed 0.1."""
        wasted = np.log(0.1) / np.log(np.clip(ratios, 0.1, 0.9)) - 1
        self._wasted[fits] += wasted
        self._shared_wasted += sum(wasted[[fit not in self._separate for fit in fits]])

    def _compute_full_curvatures(self, fits: Indices) -> list[tuple[Curvature, Indices]]:
        """Return Hessians over all columns, each with the members of `fits` that use it."""
        columns = np.arange(len(self.coefficients[0]))

        def refresh_hessian(fit: int) -> Curvature:
            self._wasted[fit] = 0
            return Curvature(
                columns, self.design.compute_hessian(self.coefficients[fit], fit, columns)
            )

        if self._shared is None or self._shared_wasted > 2 * self._hessian_cost:
            self._shared, self._shared_wasted = refresh_hessian(0), 0
            self._wasted /= 2
        self._separate.update(
            {fit: refresh_hessian(fit) for fit in fits if self._wasted[fit] > self._hessian_cost}
        )
        tasks = [(self._separate[fit], np.array([fit])) for fit in fits if fit in self._separate]
        sharing = np.array([fit for fit in fits if fit not in self._separate], np.intp)
        groups = range(0, len(sharing), _FITS_PER_THREAD)
        return tasks + [
            (self._shared, sharing[start_index : start_index + _FITS_PER_THREAD])
            for start_index in groups
        ]

    def _compute_active_curvature(self, fit: int, active: Flags) -> Curvature:
        columns, coefficients = np.flatnonzero(active), self.coefficients[fit]
        if len(self.design.matrix) > _ROWS_PER_COLUMN_FOR_GRAM * len(columns):
            return Curvature(columns, self.design.compute_hessian(coefficients, fit, columns))
        root = self.design.compute_hessian_root(coefficients, fit, columns, slice(None))
        return Curvature(columns, np.ascontiguousarray(root), factored=True)

    def _propose_step(self, fits: Indices, origin: _Iterate, l1: Floats, l2: Floats) -> Floats:
        violations = compute_violations(*origin, l1, l2)
        step_tolerance = np.maximum(_STEP_ACCURACY * violations.max(axis=1), self.tolerance / 4)
        proposed = origin.coefficients.copy()
        rows, columns = self.design.matrix.shape
        active = (proposed != 0) | (self.coefficients != 0) | (violations > 0) | (l1 == 0)
        # Sharing a Hessian pays only if there are many rows and many active columns.
        candidates = np.isfinite(l1[0]) if len(l1) > 1 else active[0]
        if rows >= 2 * columns and (self._shared is not None or candidates.mean() > 0.5):
            tasks = self._compute_full_curvatures(fits)
        else:
            tasks = [
                (self._compute_active_curvature(fit, active[fit]), np.array([fit])) for fit in fits
            ]

        def solve_group(task: tuple[Curvature, Indices]) -> None:
            curvature, group = task
            cells = group[:, None], curvature.columns
            arguments = proposed[cells], origin.gradient[cells], l1[cells], l2[cells]
            proposed[cells] = compute_newton_step(curvature, *arguments, step_tolerance[group])

        if len(tasks[0][0].columns) >= _MIN_COLUMNS_FOR_THREADS:
            list(map_in_order(solve_group, tasks))
        else:
            list(map(solve_group, tasks))
        return proposed[fits]

    def _search_line(self, fits: Indices, proposed: Floats, l1: Floats, l2: Floats) -> None:
        """Accept `proposed`, halving any step that increases the objective of its fit."""
        rounding = 8 * np.finfo(self.design.matrix.dtype).eps
        current = self.loss + _compute_penalty(self.coefficients, l1, l2)
        for _ in range(_HALVINGS):
            loss, gradient = self.design.compute_loss_and_gradient(proposed, fits)
            is_improved = loss + _compute_penalty(proposed, l1[fits], l2[fits]) <= current[fits] * (
                1 + rounding
            )
            accepted = fits[is_improved]
            self.coefficients[accepted] = proposed[is_improved]
            self.loss[accepted], self.gradient[accepted] = loss[is_improved], gradient[is_improved]
            fits = fits[~is_improved]
            if not len(fits):
                return
            proposed = (proposed[~is_improved] + self.coefficients[fits]) / 2


def _compute_penalty(coefficients: Floats, l1: Floats, l2: Floats) -> Floats:
    size = np.abs(coefficients)
    total: Floats = (size * (np.where(size > 0, l1, 0) + l2 * size / 2)).sum(axis=1)
    return total
