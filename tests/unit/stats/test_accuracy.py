import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr

from crcrisk.stats.accuracy import (
    ConfusionMatrix,
    compute_confusion_matrices,
    compute_net_benefit_difference,
    estimate_procedures_saved,
    find_equal_sensitivity_threshold,
    find_youden_thresholds,
)
from tests.unit.stats.reference_cases import assert_close, load_cases


def test_youden_finds_the_same_optima_as_r(shared_data):
    for case, data in load_cases(shared_data, "thresholds", required_field="j"):
        columns = data[case.get("outcome", "outcome")], data[case.get("score", "score")]
        actual, expected = find_youden_thresholds(*columns), case["expected"]
        assert_close(actual, expected["threshold_observed"], case["tolerance"]["abs"])
        j = [
            c.sensitivity[0] + c.specificity[0] - 1
            for c in compute_confusion_matrices(*columns, actual)
        ]
        assert_close(j, expected["j"], case["tolerance"]["abs"])


def test_accuracy_has_the_exact_limits_of_binom_test(shared_data):
    for case, data in load_cases(shared_data, "thresholds", required_field="at"):
        for expected in case["expected"]["at"]:
            (cells,) = compute_confusion_matrices(
                data[case["outcome"]], data[case["score"]], [expected["threshold"]]
            )
            assert cells == tuple(expected[cell] for cell in ConfusionMatrix._fields)
            assert_close(
                [cells.sensitivity, cells.specificity, cells.compute_ppv(), cells.compute_npv()],
                [list(expected[m].values()) for m in ("sensitivity", "specificity", "ppv", "npv")],
                case["tolerance"]["abs"],
            )


def test_net_benefit_matches_dcurves(shared_data):
    for case, data in load_cases(shared_data, "net_benefit"):
        data, cuts = data.assign(all=1, none=0, glu_rule=data.glu >= 140), case["thresholds"]
        for name, expected in case["expected"].items():
            tables = zip(
                compute_confusion_matrices(data[case["outcome"]], data[name], cuts),
                cuts,
                strict=True,
            )
            assert_close(
                np.transpose(
                    [(c.compute_net_benefit(cut), c.compute_net_avoided(cut)) for c, cut in tables]
                ),
                [expected["net_benefit"], expected["net_interventions_avoided"]],
                case["tolerance"]["abs"],
            )


def test_a_control_weight_gives_the_population_values():
    sample, population = ConfusionMatrix(30, 20, 10, 60), ConfusionMatrix(30, 200, 10, 600)
    assert sample.compute_ppv(10).estimate == pytest.approx(30 / 230)
    assert sample.compute_npv(10).estimate == pytest.approx(600 / 610)
    assert sample.compute_net_benefit(0.1, 10) == pytest.approx(population.compute_net_benefit(0.1))
    assert np.isnan([*sample.compute_ppv(np.nan), sample.compute_net_benefit(0.1, np.nan)]).all()


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 9), st.booleans()), max_size=200))
def test_procedures_saved_interpolates_the_roc_curve_at_the_sensitivity_of_the_rule(rows):
    y, score, rule = np.array([(0, 2, 1), (1, 3, 0), *rows]).T
    curve = [(y[score >= t].sum(), (score >= t).sum()) for t in range(10, -1, -1)]
    target = (y * rule).sum()
    index = next(index for index, (tp, _) in enumerate(curve) if tp >= target)
    positives = np.interp(target, *np.transpose(curve[max(index - 1, 0) : index + 1]))
    saved = estimate_procedures_saved(y, score, rule, np.random.default_rng(0), 5)
    assert saved.estimate == pytest.approx((rule.sum() - positives) / len(y))
    assert (score >= find_equal_sensitivity_threshold(y, score, rule)).sum() == curve[index][1]


def test_a_constant_score_saves_nothing_against_an_uninformative_rule():
    y, rule = np.repeat([1, 0], [100, 900]), np.arange(1000) % 2
    saved = estimate_procedures_saved(y, np.full(1000, 0.1), rule, np.random.default_rng(0), 200)
    assert saved.estimate == pytest.approx(0) and saved.lower < 0 < saved.upper


@pytest.mark.parametrize("row_count", [300, 10_000])
def test_net_benefit_limits_cover_the_truth(row_count):
    probabilities = np.array([0.006, 0.2, 0.004, 0.79])
    truth = 0.006 - 0.2 * 0.01 / 0.99
    tables = np.random.default_rng(0).multinomial(row_count, probabilities, 2000)
    limits = np.array([ConfusionMatrix(*table).estimate_net_benefit(0.01) for table in tables])
    assert 0.93 < ((limits[:, 1] < truth) & (truth < limits[:, 2])).mean() < 0.985


@pytest.mark.parametrize("control_weight", [1, 4])
def test_net_benefit_against_no_investigation_has_the_same_limits(control_weight):
    cells = ConfusionMatrix(3000, 8000, 2000, 20_000)
    outcome, decisions = np.repeat([[1, 0, 1, 0], [1, 1, 0, 0]], cells, axis=1).astype(bool)
    paired = compute_net_benefit_difference(
        outcome, decisions, np.zeros_like(decisions), 0.1, control_weight
    )
    expected = cells.estimate_net_benefit(0.1, control_weight)
    assert paired.difference == pytest.approx(expected, abs=1e-4)


def test_limits_of_procedures_saved_cover_the_truth():
    rng, y = np.random.default_rng(0), np.repeat([1, 0], [200, 1800])
    # Both have sensitivity 0.5, with a threshold at the mean of the cases.
    truth, covered = 0.9 * (ndtr(-0.5) - ndtr(-1)), 0
    for _ in range(200):
        score, rule = rng.normal(y), rng.normal(0.5 * y) > 0.5
        _, lower, upper = estimate_procedures_saved(y, score, rule, rng, 200)
        covered += lower <= truth <= upper
    assert 182 <= covered <= 198
