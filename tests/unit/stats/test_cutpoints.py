import pytest

from crcrisk.stats.cutpoints import find_cutpoint_at_sensitivity, find_cutpoint_at_specificity
from tests.unit.stats.reference_cases import assert_close, load_cases


def test_cutpoints_match_optimalcutpoints(shared_data):
    for case, data in load_cases(shared_data, "cutpoints"):
        choose = (
            find_cutpoint_at_sensitivity
            if case["criterion"] == "MinValueSe"
            else find_cutpoint_at_specificity
        )
        actual = choose(data[case["outcome"]], data[case["score"]], case["target"])
        expected = [case["expected"][key] for key in ("cutoff", "sensitivity", "specificity")]
        if expected[0]:
            assert_close(actual, [only for (only,) in expected], case["tolerance"]["abs"])
        else:
            assert actual is None


def test_cutpoints_match_a_hand_calculation():
    y, score = [0, 0, 1, 1, 0, 1, 0], [1, 2, 3, 4, 5, 6, 7]
    assert find_cutpoint_at_sensitivity(y, score, 0.6) == (3, 1, 0.5)
    assert find_cutpoint_at_specificity(y, score, 0.7) == pytest.approx((6, 1 / 3, 0.75))
    assert find_cutpoint_at_specificity(y, score, 0.8) is None
    assert find_cutpoint_at_specificity(y, score, 0.8, weights=[1, 1, 1, 1, 1, 2, 0]) == (6, 0.5, 1)
    assert find_cutpoint_at_sensitivity(y, score, 1.05) is None
    assert find_cutpoint_at_sensitivity([1, 1], [1, 2], 0.5) is None
