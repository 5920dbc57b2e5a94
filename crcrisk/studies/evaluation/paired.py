"""Evaluators that compare a model with another model or a rule, on their shared rows.

A difference is always the model's value minus the comparator's.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from crcrisk.stats import auc
from crcrisk.stats.accuracy import compute_net_benefit_difference, estimate_procedures_saved
from crcrisk.stats.auc_bootstrap import RESAMPLES
from crcrisk.stats.defaults import Estimator
from crcrisk.stats.inference import Difference, Estimate, Flags, Floats, compute_z_test
from crcrisk.stats.influence import estimate_mean
from crcrisk.stats.paired_rules import compare_rules
from crcrisk.studies.evaluation.performance import build_metric
from crcrisk.studies.evaluation.predictions import Predictions, restrict_to_shared_rows
from crcrisk.studies.results import Record, Records

_PROCEDURES_SAVED = "procedures_saved_per_1000"

type _Result = Estimate | tuple[Estimate, float, float]
"""An estimate alone, or with its test statistic and p-value."""


def compute_auc_difference(model: Predictions, comparator: Predictions) -> Difference:
    model, comparator = restrict_to_shared_rows(model, comparator)
    if not model.is_censored:
        return auc.compare_aucs(model.outcome, model.values, comparator.values)
    if not model.is_estimable or model.outcome.sum() < 2:
        return compute_z_test(np.nan, np.nan)
    first, second = map(model.censoring.estimate_auc, (model.values, comparator.values))
    return (first - second).z_test


def compare_aucs(model: Predictions, comparator: Predictions) -> Records:
    model, comparator = restrict_to_shared_rows(model, comparator)
    difference = compute_auc_difference(model, comparator)
    yield _build_comparison(model, comparator, "auc_difference", difference)


def compare_brier_scores(model: Predictions, comparator: Predictions) -> Records:
    """Yield the difference in Brier score, if both give absolute risks in a cohort."""
    model, comparator = restrict_to_shared_rows(model, comparator)
    is_defined = model.is_absolute and comparator.is_absolute and model.control_weight == 1
    if is_defined and len(model.outcome):
        first, second = map(model.censoring.estimate_brier_score, (model.values, comparator.values))
        yield _build_comparison(model, comparator, "brier_difference", (first - second).z_test)


def compare_net_benefits(
    model: Predictions, comparator: Predictions, thresholds: Iterable[float]
) -> Records:
    """Yield the difference in net benefit at each of `thresholds`, against a risk or a rule."""
    model, comparator = restrict_to_shared_rows(model, comparator)
    if not (model.is_absolute and model.outcome.any()) or comparator.output_kind == "score":
        return
    for threshold in sorted({value for value in thresholds if 0 < value < 1}):
        first, second = model.values >= threshold, comparator.values >= threshold
        if model.is_censored:
            estimate = model.censoring.estimate_net_benefit
            difference = (estimate(first, threshold) - estimate(second, threshold)).z_test
        else:
            difference = compute_net_benefit_difference(
                model.outcome, first, second, threshold, model.control_weight
            )
        labels = {"basis": f"fixed={threshold}", "threshold": threshold}
        yield _build_comparison(model, comparator, "net_benefit_difference", difference, **labels)


def compare_procedures_saved(model: Predictions, rule: Predictions, seed: int) -> Records:
    """Yield the procedures saved where `model` equals the sensitivity of `rule` on these rows.

    This is defined only for a binary outcome whose prevalence is known.
    """
    model, rule = restrict_to_shared_rows(model, rule)
    if model.is_censored or np.isnan(model.control_weight) or len(np.unique(model.outcome)) < 2:
        return
    rng = np.random.default_rng(seed)
    saved = estimate_procedures_saved(
        model.outcome, model.values, rule.values, rng, RESAMPLES, model.control_weight
    ).scale(1000)
    yield _build_comparison(model, rule, _PROCEDURES_SAVED, saved, basis="equal_sensitivity")


def compare_decisions(
    model: Predictions, rule: Predictions, basis: str, threshold: float, decisions: Flags, seed: int
) -> Records:
    """Compare `rule` with `decisions`, the model's call for each row at `threshold`."""
    is_positive = decisions[~np.isnan(model.values + rule.values)]
    model, rule = restrict_to_shared_rows(model, rule)
    if not model.is_estimable:
        return
    if model.is_censored:
        results = _compare_censored_decisions(model, is_positive, rule.values == 1)
    else:
        results = _compare_binary_decisions(model, is_positive, rule.values == 1, seed)
    for metric, result in results.items():
        yield _build_comparison(model, rule, metric, result, basis=basis, threshold=threshold)


def compare_adjusted_aucs(
    predictions: Sequence[Predictions],
    covariates: Floats,
    pairs: Iterable[tuple[str, str]],
    seed: int,
    estimator: Estimator = "B",
    resamples: int = RESAMPLES,
) -> Records:
    """Yield each adjusted AUC, and the difference for each (model, comparator) in `pairs`.

    `predictions` have the same rows, a binary outcome and no NaN.
    """
    # Loading Numba takes about half a second.
    from crcrisk.stats.adjusted_auc import bootstrap_adjusted_aucs

    by_name = {each.model: each for each in predictions}
    scores = {name: each.values for name, each in by_name.items()}
    resampled = bootstrap_adjusted_aucs(
        predictions[0].outcome, scores, covariates, estimator, resamples=resamples, seed=seed
    )
    for name, each in by_name.items():
        yield build_metric(each, "adjusted_auc", resampled.estimate_auc(name))
    for first, second in pairs:
        result = resampled.compare_aucs(first, second)
        yield _build_comparison(by_name[first], by_name[second], "adjusted_auc_difference", result)


def _compare_binary_decisions(
    model: Predictions, by_model: Flags, by_rule: Flags, seed: int
) -> dict[str, _Result]:
    differences, sensitivity_test, specificity_test, nri = compare_rules(
        model.outcome, by_model, by_rule, seed=seed
    )
    results: dict[str, _Result] = {
        "sensitivity_difference": (differences["sensitivity"], *sensitivity_test),
        "specificity_difference": (differences["specificity"], *specificity_test),
        "nri": (nri.total, nri.z, nri.p_value),
        "nri_events": nri.events,
        "nri_non_events": nri.non_events,
    }
    if model.control_weight == 1:
        extra = differences["positives_per_1000"]
        results["overuse_difference"] = differences["overuse"]
        results["underuse_difference"] = differences["underuse"]
        results[_PROCEDURES_SAVED] = Estimate(-extra.estimate, -extra.upper, -extra.lower)
    return results


def _compare_censored_decisions(
    model: Predictions, by_model: Flags, by_rule: Flags
) -> dict[str, _Result]:
    first, second = map(model.censoring.estimate_accuracy, (by_model, by_rule))
    gains = {name: first[name] - second[name] for name in first}
    return {
        "sensitivity_difference": gains["sensitivity"].z_test,
        "specificity_difference": gains["specificity"].z_test,
        "nri": (gains["sensitivity"] + gains["specificity"]).z_test,
        "overuse_difference": (gains["ppv"] * -1).limits,
        "underuse_difference": (gains["npv"] * -1).limits,
        _PROCEDURES_SAVED: estimate_mean(1000.0 * by_rule - 1000.0 * by_model).limits,
    }


def _build_comparison(
    model: Predictions, comparator: Predictions, metric: str, result: _Result, **labels: Any
) -> Record:
    estimate, statistic, p_value = (result, None, None) if isinstance(result, Estimate) else result
    row = {"comparator": comparator.model, "basis": "none", "metric": metric, **labels}
    test = {"statistic": statistic, "p_value": p_value}
    return "comparisons", model.labels | row | estimate._asdict() | test | model.size
