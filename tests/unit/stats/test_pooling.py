import json

import numpy as np
import pytest
from scipy import stats

from crcrisk.errors import CrcriskError
from crcrisk.stats.pooling import pool_imputations, pool_random_effects


def read_case(shared_data, name):
    cases = json.loads((shared_data / "stats" / "pooling.json").read_text())["cases"]
    return next((case["input"], case["expected"]) for case in cases if case["name"] == name)


def test_meta_analysis_matches_metafor(shared_data):
    inputs, expected = read_case(shared_data, "reml_hartung_knapp")
    result = pool_random_effects(inputs["estimate"], inputs["se"])
    actual = [*result.pooled, result.tau2, 100 * result.i2, *result.prediction[1:]]
    assert actual == pytest.approx(list(expected.values()), abs=1e-6, rel=1e-6)


def test_equal_standard_errors_give_the_t_interval():
    estimates = np.array([0.2, 0.9, 0.4, 1.3])
    result = pool_random_effects([*estimates, np.nan, 5], [0.1] * 5 + [0])
    assert result.group_count == 4
    assert result.tau2 == pytest.approx(estimates.var(ddof=1) - 0.01)
    assert result.pooled[1:] == pytest.approx(stats.ttest_1samp(estimates, 0).confidence_interval())


def test_homogeneous_groups_have_no_heterogeneity():
    result = pool_random_effects([0.5, 0.51, 0.49], [0.2, 0.3, 0.1])
    assert (result.tau2, result.i2) == (0, 0)


def test_one_group_is_not_pooled():
    assert np.isnan(pool_random_effects([0.5], [0.1]).pooled).all()


def test_rubins_rules_match_mice(shared_data):
    inputs, expected = read_case(shared_data, "rubin")
    result = pool_imputations(
        np.reshape(inputs["estimate"], (-1, 1)),
        np.reshape(inputs["variance"], (-1, 1, 1)),
        inputs["n"] - inputs["parameters"],
    )
    assert [np.ravel(value)[0] for value in result] == pytest.approx(list(expected.values()))


def test_identical_imputations_give_normal_limits():
    result = pool_imputations([[2, 1]] * 3, [np.eye(2)] * 3)
    assert result.estimate_limits(0) == pytest.approx([2, 2 - 1.959964, 2 + 1.959964])
    assert result.compute_p_value(1) == pytest.approx(0.3173105)


def test_one_imputation_is_rejected():
    with pytest.raises(CrcriskError, match="at least 2 imputations, got 1"):
        pool_imputations([[1]], [[[1]]])
