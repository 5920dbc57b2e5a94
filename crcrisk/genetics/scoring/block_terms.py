"""The weights on a block of variants, and their division into matrix products and sparse terms."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crcrisk.genetics.records import Floats, Integers

_MIN_PRODUCT_TERMS = 8

SparseTerms = tuple[Integers, Integers, Floats]
"""Compressed sparse rows: each score's start offset, the block rows, and the weights."""


@dataclass(frozen=True)
class BlockTerms:
    """Weights on the rows of a block, sorted by score."""

    scores: Integers
    rows: Integers
    weights: Floats

    def select_terms(self, mask: NDArray[np.bool_]) -> BlockTerms:
        return BlockTerms(self.scores[mask], self.rows[mask], self.weights[mask])

    def select_scores(self, scores: Integers, score_count: int) -> BlockTerms:
        return self.select_terms(
            np.bincount(scores, minlength=score_count).astype(bool)[self.scores]
        )

    def to_sparse(self, score_count: int) -> SparseTerms:
        return np.searchsorted(self.scores, np.arange(score_count + 1)), self.rows, self.weights


class Product(NamedTuple):
    rows: Integers
    weights: Floats
    """Shape: (score group, index into `rows`, score within the group)."""
    scores: Integers


class ProductCosts(NamedTuple):
    """The cost of a matrix product, in units of one sparse term."""

    group_size: int
    """The number of scores that a product processes together."""
    unpack_cost: float
    """The cost per variant."""
    group_cost: float
    """The additional cost per variant and score group."""


def plan_products(
    terms: BlockTerms, score_count: int, costs: ProductCosts
) -> tuple[list[Product], BlockTerms]:
    """Split `terms` into products, for scores with mostly the same variants, and remaining terms.

    Scores of similar size usually use the same variant panel, so each size tier is evaluated on its
    variants only: a million HapMap variants are dense among themselves, but sparse in an imputed
    genome.
    """
    counts = np.bincount(terms.scores, minlength=score_count)
    order, products = np.argsort(-counts, kind="stable"), []
    in_product = np.zeros(score_count, bool)
    while len(order) and counts[order[0]] >= _MIN_PRODUCT_TERMS:
        tier, order = np.split(order, [np.count_nonzero(counts[order] > counts[order[0]] / 2)])
        tier_terms = terms.select_scores(tier, score_count)
        rows = np.flatnonzero(np.bincount(tier_terms.rows))
        groups = np.add.reduceat(counts[tier], np.arange(0, len(tier), costs.group_size))
        saving = np.cumsum(groups / len(rows) - costs.group_cost)
        if saving.max() > costs.unpack_cost:
            scores = np.sort(tier[: (saving.argmax() + 1) * costs.group_size])
            products.append(
                _build_product(
                    tier_terms.select_scores(scores, score_count), rows, scores, costs.group_size
                )
            )
            in_product[scores] = True
    return products, terms.select_terms(~in_product[terms.scores])


def _build_product(terms: BlockTerms, rows: Integers, scores: Integers, group_size: int) -> Product:
    shape = (-(-len(scores) // group_size), len(rows), group_size)
    group, lane = np.divmod(np.arange(len(scores)), group_size)
    score_start, row_start = np.zeros(scores[-1] + 1, np.int64), np.zeros(rows[-1] + 1, np.int64)
    score_start[scores] = group * len(rows) * group_size + lane
    row_start[rows] = np.arange(len(rows)) * group_size
    flat_indices = score_start[terms.scores] + row_start[terms.rows]
    weights = np.bincount(flat_indices, terms.weights, np.prod(shape)).astype(
        np.float64, copy=False
    )
    return Product(rows, weights.reshape(shape), scores)
