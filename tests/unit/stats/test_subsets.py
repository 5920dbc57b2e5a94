from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from crcrisk.stats.logistic import fit_maximum_likelihood
from crcrisk.stats.subsets import (
    CandidateBlocks,
    compute_akaike_weights,
    find_best_subsets,
    select_forward_by_auc,
)
from tests.unit.stats.reference_cases import assert_close, encode_dummies, load_cases


def build_candidates(case, data):
    data = data[[case["outcome"], *case["terms"]]].dropna()
    blocks = {term: encode_dummies(data, term).to_numpy(dtype=float).T for term in case["terms"]}
    return CandidateBlocks(blocks, data[case["outcome"]].to_numpy(dtype=float))


def test_all_subsets_rank_as_in_r(shared_data):
    for case, data in load_cases(shared_data, "subset_selection", required_field="models_by_aic"):
        ranked, expected = find_best_subsets(build_candidates(case, data), 99, 12), case["expected"]
        table, aics = expected["models_by_aic"], [subset.fit.aic for subset in ranked]
        assert ["+".join(subset.variables) for subset in ranked] == table["terms"]
        assert_close(
            [aics, [subset.fit.bic for subset in ranked], compute_akaike_weights(aics)],
            [table["aic"], table["bic"], table["akaike_weight"]],
            case["tolerance"]["abs"],
        )


def test_forward_selection_takes_the_steps_of_r(shared_data):
    for case, data in load_cases(shared_data, "subset_selection", required_field="steps"):
        steps = select_forward_by_auc(build_candidates(case, data), data.fold.to_numpy())
        for step, expected in zip(steps, case["expected"]["steps"], strict=True):
            assert step.variables[-1] == expected["added"]
            assert step.candidates == pytest.approx(expected["candidates"], abs=1e-9)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(1, 4))
def test_pruning_finds_what_fitting_every_subset_finds(seed, keep):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(5, 120)) + rng.normal(size=120)
    blocks = {"a": x[:1], "b": x[1:3], "c": x[3:4], "sum": x[:1] + x[3:4], "rare": x[4:] > 2.5}
    y = rng.random(120) < expit(rng.normal(size=5) @ x / 3)
    data = CandidateBlocks({name: 1.0 * block for name, block in blocks.items()}, 1.0 * y)
    every = [names for size in range(1, 6) for names in combinations(blocks, size)]
    aics = sorted(fit_maximum_likelihood(data.build_design_matrix(names), y).aic for names in every)
    assert_close(
        [subset.fit.aic for subset in find_best_subsets(data, keep, 12)], aics[:keep], 1e-5
    )


def test_variables_beyond_the_limit_are_eliminated_by_aic():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(12, 1, 2000))
    y = rng.random(2000) < expit(x[3, 0] + x[7, 0] - x[11, 0])
    ranked = find_best_subsets(CandidateBlocks({f"x{i}": x[i] for i in range(12)}, 1.0 * y), 99, 3)
    assert (len(ranked), ranked[0].variables) == (7, ("x3", "x7", "x11"))
