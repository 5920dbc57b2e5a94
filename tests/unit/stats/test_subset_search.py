from itertools import combinations

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from crcrisk.stats.logistic import add_intercept, fit_maximum_likelihood
from crcrisk.stats.subset_search import Submodels

TERMS = {"a": [1], "b": [2], "c": [3, 4], "d": [5]}
MODELS = [frozenset(terms) for size in range(len(TERMS)) for terms in combinations(TERMS, size)]


def compute_bound_gaps(x, y, weights=None):
    """Return each submodel's deviance minus its lower bound."""
    design = add_intercept(x)
    models = Submodels(design, y, TERMS, weights)
    fits = {
        m: fit_maximum_likelihood(design[:, models.list_columns(m)], y, weights=weights)
        for m in MODELS
    }
    return [-2 * fit.log_likelihood - models.bound_deviance(m) for m, fit in fits.items()]


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.sampled_from([0.1, 1, 30]), st.booleans(), st.booleans())
def test_no_model_fits_better_than_its_bound(seed, strength, duplicate, separating):
    random = np.random.default_rng(seed)
    x = random.standard_t(3, size=(80, 5))
    y = random.logistic(size=80) < x @ random.normal(0, strength, 5) - 1
    if duplicate:
        x[:, 4] = x[:, 0]
    if separating:
        x[:, 1] = y & (random.random(80) < 0.1)
    assert min(compute_bound_gaps(x, y, random.integers(0, 3, 80))) >= 0


def test_the_bound_is_close_for_weak_terms():
    random = np.random.default_rng(0)
    x = random.normal(size=(5000, 5))
    assert max(compute_bound_gaps(x, random.logistic(size=5000) < 0.1 * x[:, 0] - 2)) < 0.1
