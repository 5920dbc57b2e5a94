"""A scenario with inverse-probability weights, such as those for incomplete follow-up."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from crcrisk.errors import CrcriskError
from crcrisk.stats.auc import compute_auc
from crcrisk.stats.cutpoints import find_cutpoint_at_sensitivity
from crcrisk.stats.inference import Estimate, Floats, compute_percentile_limits
from crcrisk.studies.evaluation.predictions import count_events
from crcrisk.studies.modelling.dataset import Dataset
from crcrisk.studies.results import Records, build_note
from crcrisk.studies.task import Expression, Procedure, ScenarioPlan, SplitPlan
from crcrisk.studies.tasks.data import AnalysisData
from crcrisk.studies.tasks.scenarios import fit_scenario, prepare_scenario

_RESAMPLE_COUNT = 400
_MODEL_METRICS = ("auc", "brier", "observed_expected")
_RULE_METRICS = ("guideline_sensitivity", "guideline_specificity", "procedures_saved_per_1000")


def summarize_weighted_scenario(
    data: AnalysisData,
    scenario: ScenarioPlan,
    procedures: Sequence[Procedure],
    splits: SplitPlan,
    weight: Expression,
    rule: Expression | None,
) -> Records:
    """Yield rows of `results.sensitivity` under `weight`, with a comparison against `rule`."""
    if data.source.sampling != "cohort":
        text = "A case-control sample is not weighted for follow-up."
        yield build_note("follow_up", "case_control_not_weighted", text)
        return
    seed = data.source.seed

    def attach_weights(dataset: Dataset) -> Dataset:
        weights = data.evaluate_numbers(weight, dataset)
        if not (np.isfinite(weights) & (weights > 0)).all():
            raise CrcriskError(f"`{weight.key}` must be a positive number for every person.")
        return replace(dataset, weights=weights)

    for declared in procedures:
        if (prepared := prepare_scenario(data, scenario, declared, splits)) is None:
            continue
        procedure, partition, main = prepared
        partition = partition.map_datasets(attach_weights)
        if (model := fit_scenario(scenario, procedure, partition, main, seed)) is None:
            continue
        cohort, test, risks = partition.development, partition.test, model.predict_test(None).values
        decisions = data.evaluate_numbers(rule, test) if rule else np.full(len(risks), np.nan)
        columns = np.array([test.outcome, risks, decisions, test.weights])[:, ~np.isnan(risks)]
        estimates = [("all", "outcome_share", _estimate_fraction(cohort, seed), cohort.outcome)]
        for metric, estimate in _bootstrap_metrics(columns, seed).items():
            if rule or metric in _MODEL_METRICS:
                is_included = ~np.isnan(columns[2]) | (metric in _MODEL_METRICS)
                estimates.append(("test", metric, estimate, columns[0, is_included]))
        labels = {"analysis": scenario.name, "model": procedure.name, "is_main": False}
        for split, metric, estimate, outcome in estimates:
            row = {"split": split, "metric": metric, "variables": " + ".join(model.columns)}
            yield "sensitivity", labels | row | estimate._asdict() | count_events(outcome)


def _draw_frequencies(row_count: int, seed: int) -> Iterator[Floats]:
    """Yield each row's frequency in the sample itself, and then in each resample."""
    rng = np.random.default_rng(seed)
    yield np.ones(row_count)
    for _ in range(_RESAMPLE_COUNT):
        yield np.bincount(rng.integers(row_count, size=row_count), minlength=row_count).astype(
            float
        )


def _estimate_fraction(cohort: Dataset, seed: int) -> Estimate:
    fractions = [
        np.average(cohort.outcome, weights=frequencies * np.asarray(cohort.weights))
        for frequencies in _draw_frequencies(len(cohort.outcome), seed)
    ]
    return compute_percentile_limits(fractions[0], np.array(fractions[1:]))


def _bootstrap_metrics(columns: Floats, seed: int) -> dict[str, Estimate]:
    """`columns` holds the outcome, the risks, the rule's decisions and the weights."""
    if not columns.size:
        return {}
    # Sorted by risk once, so that no resample has to sort again.
    outcome, risks, rule, weights = columns[:, np.argsort(columns[1], kind="stable")]
    draws = _draw_frequencies(len(outcome), seed)
    values = np.array([_compute_metrics(outcome, risks, rule, weights * each) for each in draws])
    return {
        metric: compute_percentile_limits(column[0], column[1:])
        for metric, column in zip(_MODEL_METRICS + _RULE_METRICS, values.T, strict=True)
    }


def _compute_metrics(outcome: Floats, risks: Floats, rule: Floats, weights: Floats) -> list[float]:
    model_metrics = [
        compute_auc(outcome, risks, weights),
        float(np.average((outcome - risks) ** 2, weights=weights)),
        float(weights @ outcome / (weights @ risks)),
    ]
    classified, is_positive = weights * ~np.isnan(rule), rule == 1
    cases, controls = classified @ outcome, classified @ (1 - outcome)
    if not (cases and controls):
        return model_metrics + [np.nan] * len(_RULE_METRICS)
    sensitivity = classified @ (outcome * is_positive) / cases
    specificity = classified @ ((1 - outcome) * ~is_positive) / controls
    cutpoint = None
    if sensitivity:
        cutpoint = find_cutpoint_at_sensitivity(outcome, risks, sensitivity, classified)
    investigated = classified @ (risks >= cutpoint.threshold) if cutpoint else 0
    saved = 1000 * (classified @ is_positive - investigated) / (cases + controls)
    return [*model_metrics, sensitivity, specificity, saved]
