import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.special import expit, logit

from crcrisk.errors import CrcriskError
from crcrisk.stats.inference import (
    compute_chi_squared_p_value,
    compute_normal_p_value,
    compute_wald_limits,
)
from crcrisk.stats.logistic import (
    add_intercept,
    compute_generalised_r2,
    estimate_profile_limits,
    fit_logistic,
    fit_maximum_likelihood,
)
from crcrisk.stats.newton import Likelihood
from tests.unit.stats.reference_cases import assert_close, build_formula_design, load_cases


def assert_profile_limits(design, y, fit, names, case):
    profiles = [estimate_profile_limits(design, y, fit, column) for column in range(len(names))]
    for side in ("lower", "upper"):
        assert_close(
            [getattr(limits, side) for limits, _ in profiles],
            [case["expected"][f"profile_{side}"][name] for name in names],
            case["tolerance"]["profile_ci_abs"],
        )
    return [p for _, p in profiles]


def test_maximum_likelihood_matches_glm(shared_data):
    for case, data in load_cases(shared_data, "logistic"):
        y, design, names, owners = build_formula_design(data, case["formula"])
        expected, tolerance = case["expected"], case["tolerance"]["abs"]
        fit = fit_logistic(design, y)
        assert not fit.firth
        for name, b, se in zip(names, fit.coefficients, fit.standard_errors, strict=True):
            row = [expected[key][name] for key in ("coef", "wald_lower", "wald_upper", "p")]
            assert_close(
                [*compute_wald_limits(b, se), compute_normal_p_value(b / se)], row, tolerance
            )
        r2 = compute_generalised_r2(fit.log_likelihood, y.sum(), len(y))
        keys = ("loglik", "aic", "bic", "r2_cox_snell", "r2_nagelkerke")
        assert_close(
            [fit.log_likelihood, fit.aic, fit.bic, *r2], [expected[key] for key in keys], tolerance
        )
        for term, test in expected["lr_test"].items():
            smaller = fit_maximum_likelihood(design[:, owners != term], y)
            statistic = 2 * (fit.log_likelihood - smaller.log_likelihood)
            p_value = compute_chi_squared_p_value(statistic, fit.parameters - smaller.parameters)
            assert_close([statistic, p_value], [test["chisq"], test["p"]], tolerance)
        assert_profile_limits(design, y, fit, names, case)


def test_firth_matches_logistf_and_brglm2(shared_data):
    for case, data in load_cases(shared_data, "firth"):
        y, design, names, _ = build_formula_design(data, case["formula"])
        expected, tolerance = case["expected"], case["tolerance"]["abs"]
        fit = Likelihood(design, y, None, None).fit(None, firth=True)
        assert_close(fit.coefficients, [expected["coef"][name] for name in names], tolerance)
        assert_close(fit.standard_errors, [expected["se_brglm2"][n] for n in names], tolerance)
        assert_close(fit.log_likelihood, expected["penalised_loglik"], tolerance)
        p_values = assert_profile_limits(design, y, fit, names, case)
        assert_close(p_values, [expected["p_penalised_lr"][name] for name in names], tolerance)
        assert fit_logistic(design, y).firth == (case["name"] != "no_separation")


def expand_contingency_table(*cells):
    """`cells` are the exposed cases and controls, then the unexposed ones."""
    return add_intercept(np.repeat([1, 1, 0, 0], cells)), np.repeat([1, 0, 1, 0], cells)


def test_a_two_by_two_table_gives_the_cross_ratio_and_woolfs_error():
    fit = fit_logistic(*expand_contingency_table(12, 30, 7, 90))
    assert fit.coefficients[1] == pytest.approx(np.log(12 * 90 / (30 * 7)))
    assert fit.standard_errors[1] == pytest.approx(np.sqrt(1 / 12 + 1 / 30 + 1 / 7 + 1 / 90))


@pytest.mark.parametrize("cells", [(0, 30, 7, 90), (400, 40000, 0, 3), (5, 0, 0, 5)])
def test_an_empty_cell_falls_back_to_firth_which_adds_a_half_to_each(cells):
    fit = fit_logistic(*expand_contingency_table(*cells))
    a, b, c, d = np.add(cells, 0.5)
    assert fit.firth and fit.separated
    assert fit.coefficients[1] == pytest.approx(np.log(a * d / (b * c)))


def test_weights_are_repeated_rows_and_an_offset_is_a_fixed_term():
    rng = np.random.default_rng(0)
    design, weights = add_intercept(rng.normal(size=(300, 2))), rng.integers(0, 4, 300)
    y = rng.random(300) < expit(design[:, 1])
    weighted = fit_logistic(design, y, weights=weights)
    repeated = fit_logistic(design.repeat(weights, axis=0), y.repeat(weights))
    assert_close(weighted.covariance, repeated.covariance, 1e-9)
    assert weighted.bic == pytest.approx(repeated.bic)
    offset = design[:, 2] * weighted.coefficients[2]
    fixed = fit_logistic(design[:, :2], y, weights=weights, offset=offset)
    assert_close(fixed.coefficients, repeated.coefficients[:2], 1e-8)


def test_constant_and_repeated_columns_are_aliased():
    design, y = expand_contingency_table(12, 30, 7, 90)
    fit = fit_logistic(np.column_stack([design, 3 - design[:, 1], 0 * y]), y)
    assert fit.aliased.tolist() == [False, False, True, True]
    assert fit.coefficients[0] == pytest.approx(logit(7 / 97))
    assert fit.parameters == 2


def test_missing_values_are_rejected():
    with pytest.raises(CrcriskError, match="missing"):
        fit_logistic(add_intercept([1, np.nan, 3]), [0, 1, 0])


@given(st.integers(0, 10**6), st.integers(4, 25))
def test_separation_is_found_exactly_where_a_linear_programme_finds_it(seed, n):
    rng = np.random.default_rng(seed)
    design, y = add_intercept(rng.integers(0, 3, (n, 3))), rng.integers(0, 2, n)
    signed = design * (2 * y - 1)[:, None]
    best = linprog(-signed.sum(axis=0), A_ub=-signed, b_ub=np.zeros(n), bounds=(-1, 1))
    fit = fit_logistic(design, y)
    assert fit.separated == (-best.fun > 1e-7)
    assert np.isfinite(fit.coefficients).all()


def test_firth_converges_with_few_rows_for_each_column():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        design = add_intercept(rng.normal(size=(60, 10)), rng.random((60, 20)) < 0.1)
        y = rng.random(60) < 0.2
        fit = fit_logistic(design, y)
        risk = expit(design @ fit.coefficients)
        weighted = design * np.sqrt(risk * (1 - risk))[:, None]
        leverage = np.diag(weighted @ np.linalg.pinv(weighted))
        assert fit.firth
        assert_close(design.T @ (y - risk + leverage * (0.5 - risk)), 0, 1e-6)


def test_separation_is_found_where_a_flat_direction_causes_large_steps():
    for seed in (51, 171, 253):
        rng = np.random.default_rng(seed)
        design = add_intercept(rng.normal(size=(150, 10)), rng.random((150, 25)) < 0.04)
        fit = fit_logistic(design, rng.random(150) < 0.06)
        assert fit.firth
        assert np.isfinite(fit.coefficients).all()
