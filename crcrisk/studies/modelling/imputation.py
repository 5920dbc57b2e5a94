"""Multiple imputation by chained equations, with predictive mean matching.

Matching copies observed values, so numbers, flags and categories need only one method. Each
regression and its donors come from a bootstrap sample, which propagates parameter uncertainty.
"""

from collections.abc import Iterator
from copy import copy

import numpy as np
from scipy.spatial import KDTree

from crcrisk.stats.inference import Flags, Floats, Integers
from crcrisk.studies.modelling.design_matrix import DesignMatrix
from crcrisk.studies.modelling.terms import InputValues

_CYCLES = 5
_DONOR_COUNT = 5
_TIE_JITTER = 1e-6


def impute_designs(
    design: DesignMatrix, outcome_columns: Floats, count: int, seed: int
) -> Iterator[DesignMatrix]:
    """Yield `count` completed copies of `design`, in which every missing-value indicator is 0.

    `outcome_columns` (columns by rows) represent the outcome in each imputation model.
    """
    data = InputValues(design.inputs, design.dataset.rows)
    missing = {name: np.isnan(v) for name, v in data.values.items() if np.isnan(v).any()}
    blocks = {name: _encode_input(design, data, name) for name in data.sources}
    weights = design.dataset.weights
    weights = np.ones(data.row_count) if weights is None else weights
    rng = np.random.default_rng(seed)
    for _ in range(count):
        # The row whose value each row takes.
        donors = {name: np.arange(data.row_count) for name in blocks}
        for name, mask in missing.items():
            donors[name][mask] = rng.choice(np.flatnonzero(~mask), mask.sum())
        for _ in range(_CYCLES if len(missing) > 1 else 1):
            for name, mask in missing.items():
                others = [block[:, donors[n]] for n, block in blocks.items() if n != name]
                predictors = np.vstack([np.ones(data.row_count), outcome_columns, *others]).T
                donors[name][mask] = _match_donors(predictors, blocks[name].T, mask, weights, rng)
        completed = copy(data)
        completed.values = {name: values[donors[name]] for name, values in data.values.items()}
        yield design.replace_values(completed)


def _encode_input(design: DesignMatrix, data: InputValues, name: str) -> Floats:
    """Return the input's standardised columns on the model's scale, such as its logarithm."""
    factors = dict.fromkeys(f for column in design.columns for f in column if f.input == name)
    linear = [f for f in factors if not f.is_missing and f.is_linear] or list(factors)[:1]
    block = np.array([data.multiply_factors([factor]) for factor in linear])
    deviations = block - block.mean(axis=1, keepdims=True)
    return np.asarray(deviations / np.maximum(deviations.std(axis=1, keepdims=True), 1e-12))


def _match_donors(
    predictors: Floats, targets: Floats, missing: Flags, weights: Floats, rng: np.random.Generator
) -> Integers:
    """Return, for each `missing` row, an observed row with a similar predicted target."""
    observed = np.flatnonzero(~missing)
    probabilities = weights[observed] + 1e-12
    sample = rng.choice(observed, len(observed), p=probabilities / probabilities.sum())
    sampled = predictors[sample]
    slopes = np.linalg.lstsq(sampled.T @ sampled, sampled.T @ targets[sample], rcond=1e-12)[0]
    donor_means, recipient_means = (
        means + _TIE_JITTER * rng.standard_normal(means.shape)
        for means in (sampled @ slopes, predictors[missing] @ slopes)
    )
    ranks = list(range(1, min(_DONOR_COUNT, len(sample)) + 1))
    nearest = np.asarray(KDTree(donor_means).query(recipient_means, k=ranks)[1])
    choices = rng.integers(len(ranks), size=len(nearest))
    return np.asarray(sample[nearest[np.arange(len(nearest)), choices]], dtype=np.int64)
