import numpy as np
import pytest

from crcrisk.stats.auc import compare_aucs, compute_auc, estimate_auc
from crcrisk.stats.auc_bootstrap import bootstrap_aucs, draw_resample_counts, sort_rows


@pytest.fixture
def sample():
    random = np.random.default_rng(1)
    y = random.random(900) < 0.3
    first = np.round(y + random.normal(size=900), 1)
    return y, {"first": first, "second": np.round(first + random.normal(size=900))}


def test_each_resample_has_the_auc_of_its_repeated_rows(sample):
    y, scores = sample
    result = bootstrap_aucs(y, scores, resamples=5, seed=3)
    y, columns = sort_rows(y, np.column_stack(list(scores.values())))
    for draw, counts in enumerate(draw_resample_counts((~y).sum(), y.sum(), 5, 3)):
        rows = np.arange(len(y)).repeat(np.concatenate(counts))
        for name, column in zip(scores, columns.T, strict=True):
            assert result.resampled[name][draw] == pytest.approx(compute_auc(y[rows], column[rows]))


def test_limits_agree_with_delong(sample):
    y, scores = sample
    result = bootstrap_aucs(y, scores, seed=1)
    assert result.estimate_auc("first") == pytest.approx(
        estimate_auc(y, scores["first"]).limits, abs=0.005
    )
    expected = compare_aucs(y, *scores.values())
    assert result.compare_aucs(*scores).difference == pytest.approx(expected.difference, abs=0.003)
    assert result.compare_aucs("first", "first")[1:] == (0, 1)


def test_the_order_of_rows_changes_nothing(sample):
    y, scores = sample
    backwards = {name: score[::-1] for name, score in scores.items()}
    assert bootstrap_aucs(y, scores, resamples=20, seed=1).compare_aucs(*scores) == bootstrap_aucs(
        y[::-1], backwards, resamples=20, seed=1
    ).compare_aucs(*scores)


def test_one_class_has_no_limits():
    result = bootstrap_aucs([0, 0, 0], {"a": [1, 2, 3]}, seed=1)
    assert np.isnan([*result.estimate_auc("a"), result.compare_aucs("a", "a").p_value]).all()
