"""`final` against rules and scores that the cohort holds, on the people whom both classify."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from crcrisk.errors import CrcriskError
from crcrisk.stats.accuracy import compute_confusion_matrices, find_equal_sensitivity_threshold
from crcrisk.stats.cutpoints import find_cutpoint_at_sensitivity, find_cutpoint_at_specificity
from crcrisk.studies.evaluation import paired, performance
from crcrisk.studies.evaluation.decisions import (
    build_everyone_rule,
    evaluate_decision_curves,
    evaluate_decisions,
    evaluate_rule,
    evaluate_thresholds,
)
from crcrisk.studies.evaluation.predictions import Predictions, restrict_to_shared_rows
from crcrisk.studies.modelling.dataset import Dataset
from crcrisk.studies.modelling.predictor import OutputKind
from crcrisk.studies.results import FINAL, Record, Records, build_note
from crcrisk.studies.task import Expression, ValidationScheme
from crcrisk.studies.tasks.data import AnalysisData, build_predictions
from crcrisk.studies.tasks.procedure import ValidatedModel, load_model
from crcrisk.studies.tasks.splits import read_parts

type ColumnReader = Callable[[Dataset], Predictions]

# Matching a rule's sensitivity on fewer cases gives a threshold that is mostly noise.
_MIN_DETECTED_CASES = 10
_MAX_SENSITIVITY_EXCESS = 0.05
_CUTPOINT_FINDERS = {
    "sensitivity": find_cutpoint_at_sensitivity,
    "specificity": find_cutpoint_at_specificity,
}


def compare_column(
    data: AnalysisData,
    name: str,
    expression: Expression,
    kind: OutputKind | None,
    scheme: ValidationScheme,
    cutpoint_gain: float | None,
) -> Records:
    """Yield the performance of the comparator `name`, and its differences from `final`."""
    if read_parts(data, scheme) is None:
        return
    model = load_model(data, FINAL, scheme)
    for horizon in data.horizons:
        read_column = _build_reader(data, name, expression, kind, horizon)
        whole = read_column(data.cohort)
        if whole.output_kind == "rule" and whole.size["n"]:
            # A rule learns nothing, so the whole cohort can evaluate it, even without a model.
            yield from evaluate_rule(whole)
        if model is None:
            continue
        comparator = read_column(model.partition.test)
        if not comparator.size["n"]:
            template = "No test row has a result for `{name}` to compare with."
            yield build_note("comparator", "no_results", template, name=name)
        elif comparator.output_kind == "rule":
            yield from _compare_rule(model, read_column, horizon, data.source.seed, cutpoint_gain)
        else:
            yield from performance.evaluate_performance(comparator)
            yield from paired.compare_aucs(model.predict_test(horizon), comparator)


def evaluate_net_benefit(
    data: AnalysisData,
    counterparts: Sequence[str],
    thresholds: Sequence[float],
    columns: Mapping[str, tuple[Expression, OutputKind | None]],
    each_rule: bool,
) -> Records:
    """Yield the decision curves of `final`, the first fitted of `counterparts`, and `columns`.

    A comparator that leaves people unclassified has its own set of curves, as has every
    comparator if `each_rule`.
    """
    dataset, final = data.load_predictions(FINAL, "test")
    fitted = [each for name in counterparts if (each := data.load_predictions(name, "test")[1])]
    for horizon, *models in zip(data.horizons, final, *fitted[:1], strict=False):
        comparators = [
            _build_reader(data, name, expression, kind, horizon)(dataset)
            for name, (expression, kind) in columns.items()
        ]
        comparators = [
            each for each in comparators if each.size["n"] and each.output_kind != "score"
        ]
        complete = [each for each in comparators if not np.isnan(each.values).any()]
        yield from evaluate_decision_curves(*models, *complete)
        for other in (build_everyone_rule(models[0]), *models[1:], *comparators):
            yield from paired.compare_net_benefits(models[0], other, thresholds)
        subsets = {
            each.model: [*(other for other in complete if other is not each), each]
            for each in comparators
            if each_rule or np.isnan(each.values).any()
        }
        if each_rule and len(comparators) > 1:
            subsets["all"] = comparators
        for label, compared in subsets.items():
            shared = restrict_to_shared_rows(*models, *compared, subgroup=f"classified_by={label}")
            yield from evaluate_decision_curves(*shared)


def _build_reader(
    data: AnalysisData,
    name: str,
    expression: Expression,
    kind: OutputKind | None,
    horizon: float | None,
) -> ColumnReader:
    """Return a function that gives the values of `expression` for a subset of the cohort."""
    values = data.evaluate_numbers(expression, data.cohort)
    known = values[~np.isnan(values)]
    is_binary = bool(np.isin(known, (0, 1)).all())
    if (kind == "rule" and not is_binary) or (kind == "risk" and ((known < 0) | (known > 1)).any()):
        expected = "true or false" if kind == "rule" else "between 0 and 1"
        raise CrcriskError(f"`{expression.key}` has kind '{kind}', so it must be {expected}.")
    output_kind = kind or ("rule" if is_binary else "score")
    return lambda dataset: build_predictions(
        name, output_kind, dataset, values[dataset.rows.index], horizon
    )


def _compare_rule(
    model: ValidatedModel,
    read_rule: ColumnReader,
    horizon: float | None,
    seed: int,
    cutpoint_gain: float | None,
) -> Records:
    tested, rule = model.predict_test(horizon), read_rule(model.partition.test)
    label = f"classified_by={rule.model}"
    is_shared = ~np.isnan(tested.values) & ~np.isnan(rule.values)
    shared = tested.select_rows(is_shared, label)
    training_rule = read_rule(model.partition.training)
    apparent, target = restrict_to_shared_rows(
        model.predict_training(horizon), training_rule, subgroup=label
    )
    yield from evaluate_rule(rule)
    if shared.outcome[rule.values[is_shared] == 1].sum() < _MIN_DETECTED_CASES:
        template = "`{rule}` detects too few cases in test rows for a comparison."
        yield build_note("comparator", "too_few_cases", template, rule=rule.model)
        return
    yield from paired.compare_procedures_saved(tested, rule, seed)
    finders = {"rule_sensitivity": _find_equal_sensitivity}
    if cutpoint_gain is not None and all(len(set(p.outcome)) == 2 for p in (apparent, shared)):
        yield from evaluate_rule(training_rule)
        yield from performance.evaluate_performance(shared)
        for measure in _CUTPOINT_FINDERS:
            finders[f"{measure}_target"] = partial(_find_target, measure, cutpoint_gain)
            value = _compute_target(measure, cutpoint_gain, target)
            yield performance.build_metric(apparent, f"{measure}_target", value)
    for basis, find in finders.items():
        learned = model.learn_decisions(partial(_match_rule, find, read_rule), horizon)
        if learned is None:
            yield _describe_unreachable(basis, rule.model, cutpoint_gain)
            continue
        threshold, decisions = learned
        if basis != "rule_sensitivity":
            yield from evaluate_thresholds(apparent, basis, [threshold])
        yield from evaluate_decisions(shared, basis, threshold, decisions[is_shared])
        yield from paired.compare_decisions(tested, rule, basis, threshold, decisions, seed)


def _match_rule(
    find: Callable[[Predictions, Predictions], float | None],
    read_rule: ColumnReader,
    model: Predictions,
    training: Dataset,
) -> float | None:
    """Return the threshold that `find` gives on the rows of `training` that the rule classifies."""
    return find(*restrict_to_shared_rows(model, read_rule(training)))


def _find_equal_sensitivity(model: Predictions, rule: Predictions) -> float | None:
    """Return None if tied risks make the model's sensitivity overshoot that of `rule`."""
    threshold = find_equal_sensitivity_threshold(model.outcome, model.values, rule.values)
    if not np.isfinite(threshold):
        return None
    is_case = model.outcome == 1
    excess = np.mean(model.values[is_case] >= threshold) - np.mean(rule.values[is_case])
    return threshold if excess <= _MAX_SENSITIVITY_EXCESS else None


def _compute_target(measure: str, gain: float, rule: Predictions) -> float:
    (matrix,) = compute_confusion_matrices(rule.outcome, rule.values, [1])
    return float(getattr(matrix, measure).estimate + gain)


def _find_target(measure: str, gain: float, model: Predictions, rule: Predictions) -> float | None:
    target = _compute_target(measure, gain, rule)
    cutpoint = _CUTPOINT_FINDERS[measure](model.outcome, model.values, target)
    return cutpoint.threshold if cutpoint else None


def _describe_unreachable(basis: str, rule: str, gain: float | None) -> Record:
    if basis == "rule_sensitivity":
        template = "No threshold of the model matches the sensitivity of `{rule}` in training rows."
        return build_note("comparator", "no_matching_threshold", template, rule=rule)
    return build_note(
        *("cutpoint", "unreachable_target"),
        "A {measure} {points:g} points above that of `{rule}` is out of reach in training rows, "
        "so there is no such cut-point.",
        measure=basis.removesuffix("_target"),
        points=100 * (gain or 0),
        rule=rule,
    )
