import numpy as np
import pytest
from scipy.special import logit

from crcrisk.errors import CrcriskError
from crcrisk.stats.accuracy import compute_confusion_matrices
from crcrisk.stats.auc import estimate_auc
from crcrisk.stats.censoring import CensoredOutcome
from crcrisk.stats.inference import estimate_proportion
from crcrisk.stats.logistic import add_intercept
from crcrisk.stats.survival import FollowUp
from tests.unit.stats.reference_cases import assert_close, load_cases
from tests.unit.stats.survival_cases import (
    compute_reference_risk,
    compute_true_risk,
    simulate_follow_up,
)


def test_measures_match_risk_regression(shared_data):
    for case, data in load_cases(shared_data, "survival_validation"):
        data = data.assign(risk=compute_reference_risk(data)).dropna(subset="risk")
        follow_up = FollowUp(data[case["time_column"]], data[case["event_column"]])
        follow_up = follow_up if case["cause"] == 1 else follow_up.swap_causes()
        outcome = CensoredOutcome.from_follow_up(follow_up, case["horizon"])
        risk, threshold = data.risk.to_numpy(), case["threshold"]
        actual = {
            "auc": outcome.estimate_auc(risk),
            "brier": outcome.estimate_brier_score(risk),
            "observed": outcome.estimate_mean(outcome.is_case),
            "net_benefit": outcome.estimate_net_benefit(risk >= threshold, threshold),
        }
        for name, statistic in actual.items():
            assert_close(statistic.value, case["expected"][name], 1e-6)


def test_influence_equals_the_effect_of_duplicating_a_row():
    design, follow_up = simulate_follow_up(0, 4000, decimals=0)
    risk = compute_true_risk(design, 5).round(2)

    def compute_statistics(rows):
        outcome = CensoredOutcome.from_follow_up(follow_up.select_rows(rows), 5)
        return [
            outcome.estimate_auc(risk[rows]),
            outcome.estimate_brier_score(risk[rows]),
            outcome.estimate_net_benefit(risk[rows] >= 0.15, 0.15),
            *outcome.estimate_accuracy(risk[rows] >= 0.15).values(),
        ]

    rows = np.arange(4000)
    statistics = compute_statistics(rows)
    for row in range(40):
        for before, after in zip(statistics, compute_statistics(np.append(rows, row)), strict=True):
            change = 4001 * (after.value - before.value)
            assert change == pytest.approx(before.influence[row], rel=0.01, abs=1e-3)


def test_follow_up_truncated_at_the_horizon_gives_the_binary_measures():
    rng = np.random.default_rng(0)
    risk = rng.random(2000).round(2)
    is_case = rng.random(2000) < risk
    time = np.where(is_case, rng.integers(1, 731, 2000), 730)
    outcome = CensoredOutcome.from_follow_up(FollowUp(time, is_case), 730)
    assert outcome.estimate_auc(risk).limits == pytest.approx(
        estimate_auc(is_case, risk).limits, abs=1e-4
    )
    (cells,) = compute_confusion_matrices(is_case, risk, [0.3])
    net_benefit = outcome.estimate_net_benefit(risk >= 0.3, 0.3)
    assert net_benefit.value == pytest.approx(cells.compute_net_benefit(0.3))
    expected = estimate_proportion(cells.tp, cells.tp + cells.fp)
    assert outcome.estimate_risk(risk >= 0.3) == pytest.approx(expected)


def test_intervals_cover_the_values_of_a_large_sample():
    def compute_statistics(seed, row_count):
        design, follow_up = simulate_follow_up(seed, row_count)
        outcome, risk = CensoredOutcome.from_follow_up(follow_up, 7), compute_true_risk(design, 7)
        statistics = [
            outcome.estimate_auc(risk),
            outcome.estimate_brier_score(risk),
            outcome.estimate_net_benefit(risk >= 0.2, 0.2),
        ]
        coefficients, covariance = outcome.fit_logistic(add_intercept(logit(risk)))
        slope = coefficients[1], np.sqrt(covariance[1, 1])
        return np.array([*((s.value, s.standard_error) for s in statistics), slope]).T

    truth, _ = compute_statistics(1000, 200_000)
    assert truth[-1] == pytest.approx(1, abs=0.03)
    replicates = np.array([compute_statistics(seed, 1000) for seed in range(300)])
    coverage = (abs(replicates[:, 0] - truth) < 1.96 * replicates[:, 1]).mean(axis=0)
    assert ((coverage > 0.91) & (coverage < 0.98)).all()


@pytest.mark.parametrize(
    ("horizon", "message"),
    [(0, "positive number"), (11, "beyond the end of follow-up"), (2, "no events")],
)
def test_invalid_horizons_are_rejected(horizon, message):
    with pytest.raises(CrcriskError, match=message):
        FollowUp([1, 3, 10], [2, 1, 0]).validate_horizon(horizon)
