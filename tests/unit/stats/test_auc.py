import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crcrisk.stats.auc import compare_aucs, compute_auc, estimate_auc
from tests.unit.stats.reference_cases import assert_close, load_cases


def test_delong_matches_proc(shared_data):
    for case, data in load_cases(shared_data, "auc_delong", required_field="auc"):
        data = data[[case.get("outcome", "outcome"), case.get("score", "score")]].dropna()
        result = estimate_auc(*data.to_numpy().T)
        expected = [case["expected"][key] for key in ("auc", "lower", "upper", "variance")]
        assert_close([*result.limits, result.variance], expected, case["tolerance"]["abs"])


def test_the_paired_test_matches_proc(shared_data):
    for case, data in load_cases(shared_data, "auc_delong", required_field="difference"):
        result = compare_aucs(*(data[case[key]] for key in ("outcome", "score_1", "score_2")))
        expected = [case["expected"][key] for key in ("difference", "lower", "upper", "z", "p")]
        assert_close([*result.difference, *result[1:]], expected, case["tolerance"]["abs"])


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5), st.integers(1, 4)), max_size=30))
def test_the_auc_is_the_fraction_of_concordant_pairs(rows):
    y, score, weights = np.array([(0, 2, 1), (1, 3, 1), *rows]).T
    cases, controls = score.repeat(weights * y), score.repeat(weights * (1 - y))
    expected = (np.sign(cases[:, None] - controls).mean() + 1) / 2
    assert compute_auc(y, score, weights) == pytest.approx(expected)
    assert compute_auc(y.repeat(weights), score.repeat(weights)) == pytest.approx(expected)


def test_identical_curves_do_not_differ_and_one_class_has_no_auc():
    y, score = [0, 1, 0, 1, 1], np.arange(5)
    assert compare_aucs(y, score, 2 * score)[1:] == (0, 1)
    assert np.isnan(estimate_auc([0, 0], [1, 2]).limits).all()


def test_delong_on_a_small_table_checked_with_proc_1_18():
    i = np.arange(40)
    y = i * 7 % 10 < 4
    first, second = i * 13 % 17 + 4 * y, i * 5 % 7 + y
    assert_close(estimate_auc(y, first).limits, [0.80729166667, 0.67157011104, 0.9430132223], 1e-9)
    assert_close(compare_aucs(y, first, second)[1:], [1.80267979504, 0.07143851714], 1e-9)
