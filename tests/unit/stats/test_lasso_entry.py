import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crcrisk.stats import elastic_net, lasso_entry
from crcrisk.stats.lasso_entry import (
    bootstrap_entry_penalties,
    find_entry_penalties,
    rank_entry_penalties,
)
from tests.unit.stats.penalised_cases import load_penalised_cases


def test_entry_matches_glmnet_and_glmpath(shared_data):
    for case, x, y, _ in load_penalised_cases(shared_data, "lasso_entry_order"):
        actual = find_entry_penalties(x, y)
        assert [case["columns"][j] for j in rank_entry_penalties(actual).argsort()] == case[
            "expected"
        ]["order"]
        expected = [case["expected"]["entry_lambda"][name] for name in case["columns"]]
        assert actual == pytest.approx(expected, rel=case["tolerance"]["entry_lambda_rel"])


def simulate_sample(seed, rows=200):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 8)) + 2 * random.normal(size=(rows, 1))
    x[:, 5:] = x[:, 5:] > [0, 2, 4]
    return x, random.logistic(size=rows) < x @ random.normal(0, 0.5, 8) - 1


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.sampled_from([30, 200]))
def test_each_column_is_zero_just_above_its_entry_and_not_just_below(seed, rows):
    x, y = simulate_sample(seed, rows)
    actual = find_entry_penalties(x, y)
    with elastic_net.prepare_problem(x, y) as lasso:
        for column in np.flatnonzero(actual):
            above = np.geomspace(1.1 * actual.max(), 1.002 * actual[column], 8)
            slopes = lasso.solve_paths(1, [*above, 0.998 * actual[column]])[0].coefficients[
                :, column
            ]
            assert not slopes[:-1].any()
            assert slopes[-1] != 0


def test_constant_and_repeated_columns_never_enter():
    x, y = simulate_sample(1)
    actual = find_entry_penalties(np.c_[x, np.full(len(y), 0.1), 3 * x[:, 0]], y)
    assert actual == pytest.approx([*find_entry_penalties(x, y), 0, 0], rel=1e-4)
    assert np.isnan(rank_entry_penalties(actual)[-2:]).all()


def test_the_grid_solver_is_used_if_path_following_fails(monkeypatch):
    x, y = simulate_sample(1)
    expected = find_entry_penalties(x, y)
    monkeypatch.setattr(lasso_entry, "_follow_path", lambda *_: False)
    assert find_entry_penalties(x, y) == pytest.approx(expected, rel=0.03)


def test_weights_are_frequencies_and_resamples_ignore_the_order_of_rows():
    x, y = simulate_sample(2)
    counts = np.arange(len(y)) % 3
    expected = find_entry_penalties(x.repeat(counts, axis=0), y.repeat(counts))
    assert find_entry_penalties(x, y, counts) == pytest.approx(expected)
    resampled = bootstrap_entry_penalties(x, y, resamples=20, seed=1)
    assert (resampled == bootstrap_entry_penalties(x[::-1], y[::-1], resamples=20, seed=1)).all()
    assert resampled.std(axis=0).all()
