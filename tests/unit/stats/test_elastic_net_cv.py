from threading import Semaphore

import numpy as np
import pytest

from crcrisk import parallel
from crcrisk.errors import CrcriskError
from crcrisk.stats.elastic_net import Solver
from crcrisk.stats.elastic_net_cv import cross_validate
from tests.unit.stats.penalised_cases import compute_optimality_violation, load_penalised_cases
from tests.unit.stats.reference_cases import assert_close


def cross_validate_case(case, x, y, folds, **options):
    options |= {"alphas": [case["alpha"]], "penalties": case["lambda"]}
    return cross_validate(x, y, folds, case["penalty_factor"], **options)


@pytest.mark.parametrize("measure", ["deviance", "auc", "mse"])
def test_cross_validation_matches_glmnet(shared_data, measure):
    for case, x, y, data in load_penalised_cases(shared_data, "glmnet_cv", required_field=measure):
        actual, expected = (
            cross_validate_case(case, x, y, data["fold"], measure=measure),
            case["expected"][measure],
        )
        tolerance = case["tolerance"]["auc_abs" if measure == "auc" else "abs"]
        assert_close(
            [actual.best.mean, actual.best.se], [expected["cvm"], expected["cvsd"]], tolerance
        )
        assert actual.penalty == expected["lambda_min"]
        shortfall = abs(actual.best.mean - actual.best.mean[actual.penalty_index])
        simplest = (shortfall <= actual.best.se[actual.penalty_index]).argmax()
        assert case["lambda"][simplest] == expected["lambda_1se"]


def test_tuning_by_adjusted_auc_matches_r(shared_data):
    for case, x, y, data in load_penalised_cases(
        shared_data, "glmnet_cv", required_field="best_lambda"
    ):
        actual, expected = (
            cross_validate_case(case, x, y, (data["fold"] - 1) % 5, estimator="A"),
            case["expected"],
        )
        assert_close(
            actual.best.by_fold.T, expected["auc_lambda_by_fold"], case["tolerance"]["abs"]
        )
        assert_close(actual.best.mean, expected["mean_auc"], case["tolerance"]["abs"])
        assert actual.penalty == expected["best_lambda"]


def simulate_correlated_columns(rows, columns):
    random = np.random.default_rng(1)
    x = random.normal(size=(rows, columns)) + random.normal(size=(rows, 1))
    y = random.logistic(size=rows) < x[:, 0] + x[:, 1] - x[:, 2]
    return x, y, np.arange(rows) % 4, np.arange(columns) > 0


def test_a_large_fit_is_exact_and_the_same_on_any_number_of_threads(monkeypatch):
    x, y, folds, factors = simulate_correlated_columns(5000, 140)
    results = []
    for threads in (1, 3):
        monkeypatch.setattr(parallel, "idle_threads", Semaphore(threads - 1))
        results.append(cross_validate(x, y, folds, factors, alphas=[0.5]))
    one, three = results
    assert (one.best.mean == three.best.mean).all()
    assert (one.coefficients == three.coefficients).all()
    assert one.best.converged.all()
    fit = one.intercept, one.coefficients, 0.5, one.penalty
    assert compute_optimality_violation(x, y, *fit, factors * 1.0) < 1e-9


def test_an_error_is_raised_if_no_fit_converges(monkeypatch):
    monkeypatch.setattr(Solver, "_search_line", lambda *_: None)
    with pytest.raises(CrcriskError, match="did not converge"):
        cross_validate(*simulate_correlated_columns(80, 4), alphas=[1], penalties=[0.01])
