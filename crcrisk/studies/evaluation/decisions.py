"""Evaluators of decisions: accuracy at thresholds, and decision curves."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from crcrisk.stats.absolute_risk import choose_round_step
from crcrisk.stats.accuracy import (
    ConfusionMatrix,
    find_youden_thresholds,
)
from crcrisk.stats.inference import Estimate, Flags
from crcrisk.studies.evaluation.predictions import Predictions, restrict_to_shared_rows
from crcrisk.studies.results import Records, prefix_estimate

EVERYONE = "everyone"
_DECISION_POINT_COUNT = 25
_POINTS_BELOW_PREVALENCE = 5
_MAX_THRESHOLD_STEP = 0.05


def find_youden_threshold(predictions: Predictions) -> float:
    """Return the lowest threshold that maximises sensitivity plus specificity."""
    rows = predictions.non_missing
    if not rows.is_censored:
        return float(find_youden_thresholds(rows.outcome, rows.values)[0])
    candidates = np.unique(rows.values[rows.outcome == 1])
    totals = np.add(*rows.censoring.compute_roc_points(rows.values, candidates))
    return float(candidates[totals.round(12).argmax()])


def build_everyone_rule(predictions: Predictions) -> Predictions:
    """Return the rule that calls every row of `predictions` positive."""
    values = np.ones(len(predictions.values))
    return replace(predictions, model=EVERYONE, output_kind="rule", values=values)


def evaluate_thresholds(
    predictions: Predictions, basis: str, thresholds: Iterable[float]
) -> Records:
    """Yield the accuracy at each of `thresholds`. `basis` says how they were chosen."""
    for threshold in sorted(set(thresholds)):
        yield from evaluate_decisions(
            predictions, basis, threshold, predictions.values >= threshold
        )


def evaluate_rule(rule: Predictions) -> Records:
    yield from evaluate_thresholds(rule, "rule", [1])


def evaluate_decisions(
    predictions: Predictions, basis: str, threshold: float, decisions: Flags
) -> Records:
    """Yield the accuracy of `decisions`, one for each row, under the label `threshold`."""
    rows, weight = predictions.non_missing, predictions.control_weight
    if not rows.is_estimable:
        return
    is_positive = decisions[~np.isnan(predictions.values)]
    cells = _count_cells(rows, is_positive)
    if rows.is_censored:
        tp, fp, fn, tn = cells
        totals = {"sensitivity": tp + fn, "specificity": tn + fp, "ppv": tp + fp, "npv": tn + fn}
        measures = {
            name: statistic.estimate_proportion(totals[name])
            for name, statistic in rows.censoring.estimate_accuracy(is_positive).items()
        }
    else:
        measures = {
            "sensitivity": cells.sensitivity,
            "specificity": cells.specificity,
            "ppv": cells.compute_ppv(weight),
            "npv": cells.compute_npv(weight),
        }
    if rows.is_absolute:
        measures["net_benefit"] = _estimate_net_benefit(rows, is_positive, threshold)
    row = {"basis": basis, "threshold": threshold, "unclassified": len(decisions) - sum(cells)}
    for name, estimate in measures.items():
        row |= prefix_estimate(name, estimate)
    yield "thresholds", rows.labels | row | cells._asdict()


def evaluate_decision_curves(*predictions: Predictions) -> Records:
    """Yield the decision curves of the risks and rules, and of `EVERYONE`, on their shared rows."""
    shared = [each for each in predictions if each.output_kind != "score"]
    if not shared or np.isnan(shared[0].control_weight):
        return
    shared = restrict_to_shared_rows(*shared)
    everyone = build_everyone_rule(shared[0])
    if not (everyone.outcome.any() and everyone.is_estimable):
        return
    prevalence = np.average(everyone.outcome * everyone.censoring.weights, weights=everyone.weights)
    step = min(choose_round_step(prevalence / _POINTS_BELOW_PREVALENCE), _MAX_THRESHOLD_STEP)
    grid = (step * np.arange(1, _DECISION_POINT_COUNT + 1)).round(10)
    for rows in (everyone, *shared):
        for threshold in grid[grid < 1]:
            is_positive, odds = rows.values >= threshold, threshold / (1 - threshold)
            net_benefit = _estimate_net_benefit(rows, is_positive, threshold)
            gain = net_benefit.estimate - (prevalence - threshold) / (1 - threshold)
            row = {"threshold": threshold, "avoided_per_1000": round(1000 * gain / odds, 10)}
            row |= prefix_estimate("net_benefit", net_benefit)
            yield "decision_curves", rows.labels | row | _count_cells(rows, is_positive)._asdict()


def _count_cells(rows: Predictions, is_positive: Flags) -> ConfusionMatrix:
    is_case = rows.outcome == 1
    tp, positives, cases = (
        int(np.count_nonzero(mask)) for mask in (is_case & is_positive, is_positive, is_case)
    )
    return ConfusionMatrix(tp, positives - tp, cases - tp, len(is_case) - positives - cases + tp)


def _estimate_net_benefit(rows: Predictions, is_positive: Flags, threshold: float) -> Estimate:
    if rows.is_censored and 0 <= threshold < 1:
        return rows.censoring.estimate_net_benefit(is_positive, threshold).limits
    return _count_cells(rows, is_positive).estimate_net_benefit(threshold, rows.control_weight)
