import json

import numpy as np
import pytest

from crcrisk.stats.paired_rules import (
    compare_rules,
    compute_mcnemar_test,
    compute_rule_measures,
    estimate_nri,
)
from tests.unit.stats.reference_cases import assert_close, load_cases


def read_cases(shared_data, name):
    return json.loads((shared_data / "stats" / f"{name}.json").read_text())["cases"]


def test_mcnemar_matches_r(shared_data):
    keys = "chisq_corrected", "p_corrected"
    for case in read_cases(shared_data, "mcnemar"):
        expected = case["expected"]
        assert_close(
            compute_mcnemar_test(expected["b"], expected["c"]),
            [expected[key] for key in keys],
            1e-10,
        )


def test_nri_matches_r(shared_data):
    for case, data in load_cases(shared_data, "nri"):
        new, old = (np.digitize(data[case[key]], case["cuts"]) for key in ("new", "old"))
        nri = estimate_nri(data[case["outcome"]], new, old)
        keys = "nri", "lower", "upper", "nri_events", "nri_nonevents", "z"
        actual = [*nri.total, nri.events.estimate, nri.non_events.estimate, nri.z]
        assert_close(actual, [case["expected"][key] for key in keys], case["tolerance"]["abs"])


def test_the_tests_take_cases_for_sensitivity_and_controls_for_specificity(shared_data):
    _, data = next(load_cases(shared_data, "nri"))
    new, old = data["risk_full"] >= 0.3, data["risk_small"] >= 0.3
    actual = compare_rules(data["diabetes"], new, old, seed=1)
    expected = [case["expected"]["p_corrected"] for case in read_cases(shared_data, "mcnemar")[:2]]
    assert_close(
        [actual.sensitivity_test.p_value, actual.specificity_test.p_value], expected, 1e-10
    )


def test_lius_table_4_follows_from_its_counts(shared_data):
    guideline, *models = read_cases(shared_data, "liu2016_table4")
    for case in (guideline, *models):
        measures = compute_rule_measures(**case["input"])
        for name, percent in case["published_percent"].items():
            assert 100 * measures[name] == pytest.approx(percent, abs=0.0501)

    def build_decisions(tp, fp, fn, tn):
        return np.repeat([1, 0, 1, 0], [tp, fn, fp, tn])

    y = np.repeat([1, 0], [289, 1824])
    for case in models:
        nri = estimate_nri(
            y, build_decisions(**case["input"]), build_decisions(**guideline["input"])
        )
        keys = "nri_vs_guideline", "net_events_gained", "net_nonevents_gained"
        actual = nri.total[0], 289 * nri.events[0], 1824 * nri.non_events[0]
        assert_close(actual, [case["expected"][key] for key in keys], 1e-9)


def test_limits_agree_with_lius():
    """At the cut-point of 0.101, with the 39 and 34 discordant cases that its p-value implies."""
    kinds = np.array([(y, new, old) for y in (1, 0) for new in (1, 0) for old in (1, 0)])
    y, new, old = kinds.repeat([180, 39, 34, 36, 781, 200, 276, 567], axis=0).T
    actual = compare_rules(y, new, old, resamples=4000, seed=1)
    assert_close(actual.differences["sensitivity"], [0.018, -0.042, 0.074], 0.004)
    assert_close(actual.differences["underuse"], [-0.012, -0.030, 0.006], 0.004)
    assert actual.sensitivity_test.p_value == pytest.approx(0.64, abs=0.005)


def test_rules_that_agree_or_have_no_rows_give_no_test():
    assert np.isnan(compare_rules([0, 1], [1, 1], [1, 1], seed=1).sensitivity_test.p_value)
    assert np.isnan(compare_rules([], [], [], seed=1).differences["overuse"]).all()
