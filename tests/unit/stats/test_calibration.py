import numpy as np
import pytest

from crcrisk.stats import calibration
from crcrisk.stats.inference import compute_wald_limits
from tests.unit.stats.reference_cases import assert_close, load_cases


def test_hosmer_lemeshow_matches_resource_selection(shared_data):
    for case, data in load_cases(shared_data, "hosmer_lemeshow"):
        y, risk = data[[case["outcome"], case["risk"]]].to_numpy().T
        groups, expected = calibration.assign_risk_groups(risk, case["g"]), case["expected"]
        assert np.bincount(groups).tolist() == expected["n"]
        test = calibration.compute_hosmer_lemeshow(y, risk, groups)
        assert_close(
            [*test, *(test.compute_p_value(in_sample=in_model) for in_model in (True, False))],
            [expected[key] for key in ("statistic", "groups", "p", "p_with_df_equal_groups")],
            case["tolerance"]["abs"],
        )


def test_calibration_matches_glm(shared_data):
    for case, data in load_cases(shared_data, "calibration"):
        columns, r = data[[case["outcome"], case["risk"]]].to_numpy().T, case["expected"]
        for actual, expected in (
            (
                calibration.estimate_calibration_slope,
                compute_wald_limits(r["slope"], r["slope_se"]),
            ),
            (calibration.estimate_observed_expected, (r["oe"], r["oe_lower"], r["oe_upper"])),
            (calibration.compute_brier_scores, (r["brier"], r["brier_scaled"])),
            (
                calibration.estimate_calibration_intercept,
                compute_wald_limits(r["intercept_in_the_large"], r["intercept_in_the_large_se"]),
            ),
        ):
            assert_close(actual(*columns), expected, case["tolerance"]["abs"])


def test_a_constant_risk_has_an_intercept_but_no_slope():
    y, risk = np.repeat([1.0, 0], [20, 80]), np.full(100, 0.1)
    assert calibration.estimate_calibration_intercept(y, risk).estimate == pytest.approx(
        np.log(9 / 4)
    )
    assert np.isnan(calibration.estimate_calibration_slope(y, risk).estimate)
    test = calibration.compute_hosmer_lemeshow(y, risk, calibration.assign_risk_groups(risk))
    assert test == pytest.approx((100 / 9, 1))
