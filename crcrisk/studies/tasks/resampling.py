"""Repeating a whole procedure in bootstrap resamples, and with each group left out."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from crcrisk.stats.inference import Floats, estimate_proportion
from crcrisk.studies.evaluation import performance
from crcrisk.studies.evaluation.groups import pool_groups
from crcrisk.studies.evaluation.performance import build_metric, evaluate_metrics
from crcrisk.studies.modelling.dataset import Dataset
from crcrisk.studies.modelling.optimism import measure_overfitting
from crcrisk.studies.modelling.pipeline import FittedModel, Skipped
from crcrisk.studies.modelling.splits import get_family_ids
from crcrisk.studies.results import Records, build_note
from crcrisk.studies.task import Procedure
from crcrisk.studies.tasks.data import AnalysisData, build_predictions, flag_members, group_by_value
from crcrisk.studies.tasks.procedure import (
    cast_partition,
    fit_predictor,
    fit_procedure,
    fit_resamples,
    predict_dataset,
    prepare_procedure,
)
from crcrisk.studies.tasks.splits import Partition, load_partition

_MAX_GROUP_COUNT = 30
_UNPENALISED = (None, "logistic", "firth", "cox", "fine_gray")


class _BootstrapFit(NamedTuple):
    terms: tuple[str, ...]
    auc_optimism: float
    calibration_slope: float
    """In the original rows. NaN if it has no finite estimate."""
    instability: float
    """The mean absolute difference between its risks and those of the original fit."""


def bootstrap_procedure(data: AnalysisData, procedure: Procedure, resample_count: int) -> Records:
    """Harrell's bootstrap: repeat `procedure` in resamples of families, and score all rows."""
    prepared = _fit_whole(data, procedure)
    if prepared is None:
        return
    procedure, _, fitted = prepared
    draws = _draw_families(fitted.training, resample_count, data.source.seed)
    fits = [fit for _, fit in fit_resamples(partial(_fit_bootstrap, fitted), enumerate(draws))]
    if not fits:
        return
    apparent = predict_dataset(procedure.name, fitted.predictor, fitted.training, data.horizons[-1])
    optimism = float(np.mean([fit.auc_optimism for fit in fits]))
    slopes = [fit.calibration_slope for fit in fits if np.isfinite(fit.calibration_slope)]
    corrected_auc = performance.compute_auc(apparent).estimate - optimism
    yield build_metric(apparent, "auc_optimism", optimism)
    yield build_metric(apparent, "corrected_auc", corrected_auc)
    # A resample that is shrunk almost to zero has a huge slope, which would dominate a mean.
    is_unshrunk = procedure.spec.shrinkage == "none" and procedure.spec.estimator in _UNPENALISED
    average = np.mean if is_unshrunk else np.median
    slope = float(average(slopes)) if slopes else np.nan
    yield build_metric(apparent, "corrected_calibration_slope", slope)
    if apparent.is_absolute and not data.source.time_column:
        instability = float(np.mean([fit.instability for fit in fits]))
        yield build_metric(apparent, "prediction_instability", instability)
    if procedure.spec.selectors:
        counts = Counter(term for fit in fits for term in fit.terms)
        labels = {"model": procedure.name, "split": "train", "subgroup": "all", **apparent.size}
        for rank, (term, count) in enumerate(counts.most_common(), start=1):
            step = {"method": "bootstrap", "step": rank, "metric": "share_selected"}
            fraction = estimate_proportion(count, len(fits))._asdict()
            yield "selection", {**labels, **step, "variable": term, **fraction}


def leave_groups_out(data: AnalysisData, procedure: Procedure, column: str) -> Records:
    """Predict each group of `column` by a fit on the training rows of the other groups."""
    data.require_columns(data.cohort.rows, [column], f"models.{procedure.name}.group")
    prepared = _fit_whole(data, procedure)
    if prepared is None:
        return
    procedure, partition, _ = prepared
    cohort, training = replace(partition.development, split="centre_left_out"), partition.training
    groups = group_by_value(column, cohort.rows[column])
    if len(groups) < 2:
        template = "The cohort has no two known values of `{column}`, so none was left out."
        yield build_note("centres", "single_group", template, column=column)
        return
    labels = sorted(sorted(groups, key=lambda label: -groups[label].sum())[:_MAX_GROUP_COUNT])
    if len(labels) < len(groups):
        template = "Only the {limit} largest groups by `{column}` were left out in turn."
        yield build_note("centres", "group_limit", template, limit=len(labels), column=column)
    families, training_families = get_family_ids(cohort.rows), get_family_ids(training.rows)
    resamples = (
        (
            label,
            training.select_rows(
                ~flag_members(training_families, families[groups[label]]),
                keep_control_weight=True,
            ),
        )
        for label in labels
    )
    # A group that the fit did not see has no coefficient of its own.
    portable = replace(procedure, spec=procedure.spec.without_columns([column]))
    fit = partial(fit_predictor, portable, data.source.seed, is_fold=False)
    predictors = dict(fit_resamples(fit, resamples))
    if len(predictors) < len(labels):
        template = "Without some `{column}`, too few cases or controls remained for a model."
        yield build_note("centres", "too_few_cases", template, column=column)
    for horizon in data.horizons if predictors else ():
        values = np.full(len(cohort.rows), np.nan)
        for label, predictor in predictors.items():
            values[groups[label]] = predictor.predict(cohort.rows[groups[label]], horizon)
        predictions = build_predictions(
            procedure.name, predictor.output_kind, cohort, values, horizon
        )
        by_group = [predictions.select_rows(groups[label], label) for label in predictors]
        for group in by_group:
            yield from evaluate_metrics(group)
        # Each group has its own fit, so the groups' risks are never merged into one curve.
        yield from pool_groups(by_group)


def _fit_whole(
    data: AnalysisData, procedure: Procedure
) -> tuple[Procedure, Partition, FittedModel] | None:
    procedure = prepare_procedure(data, procedure)
    partition = load_partition(data, procedure.scheme)
    if partition is None:
        return None
    partition = cast_partition(partition, procedure)
    fitted = fit_procedure(procedure, partition.training, data.source.seed)
    return None if isinstance(fitted, Skipped) else (procedure, partition, fitted)


def _draw_families(training: Dataset, resample_count: int, seed: int) -> Iterator[Floats]:
    """Yield each row's frequency in each resample of whole families."""
    family_index, family_ids = pd.factorize(get_family_ids(training.rows), sort=True)
    rng, family_count = np.random.default_rng(seed), len(family_ids)
    for _ in range(resample_count):
        draws = np.bincount(rng.integers(family_count, size=family_count), minlength=family_count)
        yield draws[family_index].astype(float)


def _fit_bootstrap(fitted: FittedModel, weights: Floats) -> _BootstrapFit | None:
    outcome = fitted.training.outcome
    if not 0 < weights @ outcome < weights.sum():
        return None
    refitted = fitted.refit(weights)
    optimism, slope = measure_overfitting(refitted)
    control_weight = fitted.training.control_weight
    log_odds = np.array([refitted.training_log_odds, fitted.training_log_odds])
    risks = expit(log_odds - np.log(control_weight))
    instability = np.average(abs(risks[0] - risks[1]), weights=np.where(outcome, 1, control_weight))
    return _BootstrapFit(tuple(refitted.terms), optimism, slope, float(instability))
