import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crcrisk.stats.adjusted_auc import (
    bootstrap_adjusted_aucs,
    compute_adjusted_auc,
    count_unmatched_cases,
)
from crcrisk.stats.auc import compute_auc
from crcrisk.stats.auc_bootstrap import draw_resample_counts, sort_rows
from tests.unit.stats.reference_cases import assert_close, encode_dummies, load_cases

FIELDS = {
    "A": "standardized_weighted_grid",
    "B": "standardized_weighted_exact",
    "C": "cases_weighted_to_controls_exact",
    "D": "placement_linear_half_ties",
}


@pytest.mark.parametrize("estimator", FIELDS)
def test_regression_estimators_match_r(shared_data, estimator):
    for case, data in load_cases(shared_data, "adjusted_auc", required_field=FIELDS[estimator]):
        if case["score"] == "neg_lwt":
            data["neg_lwt"] = -data["lwt"]
        data = data.dropna(subset=[case["score"], *case["covariates"]])
        covariates = pd.concat([encode_dummies(data, name) for name in case["covariates"]], axis=1)
        actual = compute_adjusted_auc(
            data[case["outcome"]], data[case["score"]], covariates, estimator
        )
        assert_close(actual, case["expected"][FIELDS[estimator]], case["tolerance"]["abs"])


def test_the_stratified_estimator_matches_r(shared_data):
    strata = {
        "asah.csv": lambda data: data["gender"] == "Male",
        "saheart.csv": lambda data: np.c_[data["famhist"], np.digitize(data["age"], [40, 50, 60])],
        "birthwt.csv": lambda data: data["ftv"],
    }
    for case, data in load_cases(
        shared_data, "adjusted_auc", required_field="placement_stratified"
    ):
        covariates = strata[case["data"]](data)
        actual = compute_adjusted_auc(data[case["outcome"]], data[case["score"]], covariates, "E")
        assert_close(actual, case["expected"]["placement_stratified"], case["tolerance"]["abs"])


def simulate_confounded_sample(rows=400):
    random = np.random.default_rng(2)
    covariates = np.c_[random.integers(40, 48, rows), random.integers(0, 2, rows)]
    y = random.random(rows) < 0.2 + 0.05 * (covariates[:, 0] - 40)
    return y, np.round(covariates[:, 0] / 3 + y + random.normal(size=rows), 1), covariates


@pytest.mark.parametrize("estimator", "ABCDE")
def test_each_resample_refits_the_adjustment(estimator):
    y, score, covariates = simulate_confounded_sample()
    result = bootstrap_adjusted_aucs(y, {"s": score}, covariates, estimator, resamples=70, seed=5)
    y, columns = sort_rows(y, np.c_[score, covariates])
    for draw, counts in enumerate(draw_resample_counts((~y).sum(), y.sum(), 70, 5)):
        rows = np.arange(len(y)).repeat(np.concatenate(counts))
        expected = compute_adjusted_auc(y[rows], columns[rows, 0], columns[rows, 1:], estimator)
        assert result.resampled["s"][draw] == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("estimator", "ABDE")
def test_a_score_made_of_the_covariates_has_an_auc_of_one_half(estimator):
    y, _, covariates = simulate_confounded_sample()
    score = 0.137 * covariates[:, 0] - covariates[:, 1] / 3
    assert compute_auc(y, score) > 0.6
    assert compute_adjusted_auc(y, score, covariates, estimator) == pytest.approx(0.5)


@given(st.lists(st.tuples(st.booleans(), st.sampled_from([-4e3, 0, 1, 1.001, 2, 7])), max_size=40))
def test_without_covariates_it_is_the_plain_auc(rows):
    y, score = np.array([(0, 1), (1, 2), *rows]).T
    for estimator in "BCDE":
        actual = compute_adjusted_auc(y, score, np.empty((len(y), 0)), estimator)
        assert actual == pytest.approx(compute_auc(y, score))


def test_constant_repeated_and_separating_covariates_are_tolerated():
    y, score, covariates = simulate_confounded_sample()
    padded = np.c_[covariates, np.ones(len(y)), 2 * covariates[:, 0]]
    assert compute_adjusted_auc(y, score, padded) == pytest.approx(
        compute_adjusted_auc(y, score, covariates)
    )
    only_cases = y & (np.arange(len(y)) < 20)
    assert 0.6 < compute_adjusted_auc(y, score, np.c_[covariates, only_cases]) < 0.9
    assert count_unmatched_cases(y, only_cases) == only_cases.sum()
    assert np.isnan(compute_adjusted_auc(y[y], score[y], covariates[y]))
