"""The standardised data of a penalised logistic regression, and the solver's passes over it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crcrisk.errors import CrcriskError
from crcrisk.parallel import map_in_threads
from crcrisk.stats.penalised_products import Floats, add_products, compute_cross_products

Indices = NDArray[np.intp]

_CELLS_PER_BLOCK = 600_000
"""Small enough that a block of rows is still in cache for its second matrix product."""
_ROWS_PER_GRAM_BLOCK = 4096
_MIN_BLOCK_ROWS = 4096
"""Shorter segments of a column are read from memory at half the speed."""


@dataclass(frozen=True)
class StandardisedDesign:
    """An intercept and standardised columns, shared by several weighted fits.

    Every array with one row for each fit is in the order of `weights`.
    """

    matrix: Floats
    """In Fortran order."""
    outcome: Floats
    weights: Floats
    """Fits by rows. Each fit's weights sum to 1, and are 0 in the rows that it holds out."""
    means: Floats
    scales: Floats
    """The centres and divisors of the original columns."""
    deviations: Floats
    """Fits by columns: the SD of each column of `matrix` in each fit's rows."""

    def unscale_coefficients(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """Convert `coefficients` to intercepts and slopes on the original scale."""
        slopes = coefficients[..., 1:] / self.scales
        return coefficients[..., 0] - slopes @ self.means, slopes

    def scale_coefficients(self, intercept: float, slopes: Floats) -> Floats:
        return np.append(intercept + slopes @ self.means, slopes * self.scales)

    def compute_loss_and_gradient(
        self, coefficients: Floats, fits: Indices
    ) -> tuple[Floats, Floats]:
        """Return the mean negative log-likelihood of `fits` and its gradient, in one pass."""
        fit_count, columns = len(fits), self.matrix.T
        active = np.flatnonzero(coefficients.any(axis=0))
        slopes = np.zeros(
            (fit_count + fit_count % 2, len(active) + -len(active) % 4), columns.dtype
        )
        slopes[:fit_count, : len(active)] = coefficients[:, active]
        active = np.resize(active, slopes.shape[1])

        def evaluate_block(rows: slice) -> tuple[Floats, Floats]:
            weights, sign = self.weights[fits, rows], 1 - 2 * self.outcome[rows]
            by_row = np.zeros((len(slopes), len(sign)), columns.dtype)
            add_products(columns, rows.start, active, slopes, by_row)
            signed_log_odds = by_row[:fit_count] * sign
            tail = np.exp(-np.abs(signed_log_odds))
            loss = (weights * (np.maximum(signed_log_odds, 0) + np.log1p(tail))).sum(
                1, dtype=np.float64
            )
            by_row[:fit_count] = weights * sign * np.maximum(signed_log_odds > 0, tail) / (1 + tail)
            gradient = np.zeros((len(slopes), len(columns)), columns.dtype)
            compute_cross_products(columns, rows.start, by_row, gradient)
            return loss, gradient[:fit_count]

        loss, gradient = np.zeros(fit_count), np.zeros(coefficients.shape)
        blocks = _split_range(
            len(self.matrix), max(_MIN_BLOCK_ROWS, _CELLS_PER_BLOCK // len(columns))
        )
        for block_loss, block_gradient in map_in_order(evaluate_block, blocks):
            loss += block_loss
            gradient += block_gradient
        return loss, gradient

    def compute_hessian_root(
        self, coefficients: Floats, fit: int, columns: Indices, rows: slice
    ) -> Floats:
        """Return R (`columns` by `rows`) such that RR' is those rows' part of the Hessian."""
        root = self.matrix.T[columns, rows]
        tail = np.exp(-np.abs(coefficients[columns].astype(root.dtype) @ root) / 2)
        root *= np.sqrt(self.weights[fit, rows]) * tail / (1 + tail * tail)
        return root

    def compute_hessian(self, coefficients: Floats, fit: int, columns: Indices) -> Floats:
        def compute_block_hessian(rows: slice) -> Floats:
            root = self.compute_hessian_root(coefficients, fit, columns, rows)
            return root @ root.T

        total = np.zeros((len(columns), len(columns)), self.matrix.dtype)
        for block_hessian in map_in_order(
            compute_block_hessian, _split_range(len(self.matrix), _ROWS_PER_GRAM_BLOCK)
        ):
            total += block_hessian
        return total


def standardise_design(
    x: Floats, outcome: Floats, weights: Floats, dtype: type[np.floating[Any]]
) -> StandardisedDesign:
    """Centre and scale `x`, as glmnet does: by the SD with divisor n."""
    weights = weights / weights.sum(axis=1, keepdims=True)
    matrix = np.empty((len(x), 1 + x.shape[1]), dtype, order="F")
    matrix[:, 0] = 1
    means, scales = np.empty((2, x.shape[1]))
    sds = np.empty((len(weights), x.shape[1]))
    origin = weights[0].argmax()

    def standardise_columns(columns: slice) -> None:
        # Measured from a row of the data, a constant column has no rounding error.
        block = np.subtract(x[:, columns], x[origin, columns], dtype=np.float64, order="F")
        first, second = weights @ block, weights @ np.square(block)
        if not np.isfinite(second).all():
            raise CrcriskError("A predictor has a missing or infinite value. Fill it in.")
        variances = second - first**2
        sds[:, columns] = np.sqrt(np.where(variances > 1e-12 * second, variances, 0))
        means[columns] = x[origin, columns] + first[0]
        scales[columns] = np.where(sds[0, columns] > 0, sds[0, columns], 1)
        block -= first[0]
        np.multiply(block, 1 / scales[columns], out=matrix[:, 1:][:, columns])

    list(
        map_in_order(
            standardise_columns, _split_range(x.shape[1], max(16, _CELLS_PER_BLOCK // len(x)))
        )
    )
    deviations = np.column_stack([np.ones(len(weights)), sds / scales])
    return StandardisedDesign(
        matrix, outcome.astype(dtype), weights.astype(dtype), means, scales, deviations
    )


def map_in_order[Item, Result](
    function: Callable[[Item], Result], items: list[Item]
) -> Iterator[Result]:
    """Map `function` over `items` in threads, except for one item, where that would be slower."""
    return map(function, items) if len(items) == 1 else map_in_threads(function, items)


def _split_range(length: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, length, step)]
