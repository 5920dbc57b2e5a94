import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crcrisk.errors import CrcriskError
from crcrisk.stats.elastic_net import build_penalty_grid, prepare_problem
from tests.unit.stats.penalised_cases import compute_optimality_violation, load_penalised_cases
from tests.unit.stats.reference_cases import assert_close


def test_paths_match_glmnet(shared_data):
    for case, x, y, _ in load_penalised_cases(shared_data, "glmnet_path"):
        expected, tolerance = case["expected"], case["tolerance"]
        factors = np.array(case["penalty_factor"])
        with prepare_problem(
            x, y, penalty_factor=factors, standardise=case["standardize"]
        ) as fitted:
            (path,) = fitted.solve_paths(case["alpha"], case["lambda"])
            max_penalty = fitted.compute_max_penalty(case["alpha"])
        assert path.converged.all()
        assert max_penalty == pytest.approx(expected["lambda_max"], rel=tolerance["lambda_max_rel"])
        sds = x.std(axis=0)
        assert_close(
            path.coefficients * sds,
            expected["coef_by_lambda"] * sds,
            tolerance["coef_times_sd_abs"],
        )
        assert np.count_nonzero(path.coefficients, axis=1).tolist() == expected["n_nonzero"]
        log_odds = path.intercepts + x @ path.coefficients.T
        assert_close(
            log_odds[0], expected["linear_predictor_row1"], tolerance["linear_predictor_abs"]
        )
        deviance = 2 * (np.logaddexp(0, log_odds) - y[:, None] * log_odds).sum(axis=0)
        assert_close(deviance, expected["deviance"], tolerance["deviance_abs"])


def test_a_small_case_from_glmnet():
    """glmnet 4.1-6, with alpha = 0.75, penalty.factor = c(0, 1, 1, 2) and thresh = 1e-22."""
    i = np.arange(1, 61)
    x = np.c_[40 + i % 23, np.sin(i), np.sin(i) + np.cos(3 * i) / 4, i % 7 == 0]
    y = np.sin(i) + np.cos(5 * i) + i % 23 / 15 > 0.8
    with prepare_problem(x, y, penalty_factor=[0, 1, 1, 2]) as fitted:
        assert fitted.compute_max_penalty(0.75) == pytest.approx(0.311372147)
        (path,) = fitted.solve_paths(0.75, [0.1, 0.01])
    expected = [
        [-8.32443622, 0.148973602, 0.508676673, 0.658840905, 0],
        [-10.16120888, 0.181025943, 0.771188572, 1.289342233, 0],
    ]
    assert_close(np.c_[path.intercepts, path.coefficients], expected, 1e-6)


@settings(max_examples=120)
@given(
    seed=st.integers(0, 10**6),
    shape=st.sampled_from([(24, 6), (24, 70), (60, 40), (300, 12), (200, 60)]),
    alpha=st.sampled_from([0, 0.05, 0.5, 1]),
    noise=st.sampled_from([1, 0.05, 1e-4]),
    signal=st.sampled_from([0, 1, 30]),
    free=st.integers(0, 2),
    tolerance=st.sampled_from([1e-10, 1e-6]),
)
def test_every_fit_meets_the_optimality_conditions(
    seed, shape, alpha, noise, signal, free, tolerance
):
    random = np.random.default_rng(seed)
    rows, columns = shape
    x = random.normal(size=(rows, 3)) @ random.normal(size=(3, columns))
    x += noise * random.normal(size=shape)
    y = (random.logistic(size=rows) < signal * x[:, -1]).astype(float)
    y[:6] = [0, 0, 0, 1, 1, 1]
    x[:, :2] = random.normal(size=(rows, 2))
    x[:, 2], x[:, 3], x[:, 4] = -2 * x[:, -1], 0.1, np.arange(rows) == 1
    x = x * 10.0 ** random.integers(-3, 4, columns) + random.integers(0, 100, columns)
    factors = np.append(np.zeros(free), random.choice([0.5, 1, 1, 2], columns - free))
    trains = np.array([np.arange(rows) % 3 != fold for fold in (None, 0, 1, 2)])
    with prepare_problem(
        x, y, penalty_factor=factors, weights=trains, tolerance=tolerance
    ) as fitted:
        paths = fitted.solve_paths(
            alpha, build_penalty_grid(fitted.compute_max_penalty(alpha), 6, 0.002)
        )
    for path, train in zip(paths, trains, strict=True):
        assert path.converged.all()
        for penalty, *fit in zip(path.penalties, path.intercepts, path.coefficients, strict=True):
            violation = compute_optimality_violation(
                x[train], y[train], *fit, alpha, penalty, factors
            )
            assert violation < 3 * tolerance + 1e-8


def test_failure_to_converge_is_reported():
    random = np.random.default_rng(1)
    x = random.normal(size=(100, 5))
    with prepare_problem(x, x[:, 0] > random.normal(size=100), max_steps=1) as fitted:
        assert not fitted.solve_paths(1, [0.001])[0].converged.any()


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        ([[1], [2]], [1, 1], {}, "one class"),
        ([[1], [2]], [0, 2], {}, "0 or 1"),
        ([[1], [np.nan]], [0, 1], {}, "missing"),
        ([[1], [2]], [0, 1], {"penalty_factor": [-1]}, "penalty_factor"),
    ],
)
def test_bad_input_is_rejected(x, y, options, message):
    with pytest.raises(CrcriskError, match=message), prepare_problem(x, y, **options):
        pass
