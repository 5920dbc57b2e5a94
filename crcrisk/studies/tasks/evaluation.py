"""The tasks that apply the pure evaluators to the stored predictions."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from crcrisk.stats.inference import Flags
from crcrisk.studies.evaluation import performance
from crcrisk.studies.evaluation.decisions import (
    evaluate_decisions,
    evaluate_thresholds,
    find_youden_threshold,
)
from crcrisk.studies.evaluation.description import describe_cohort
from crcrisk.studies.evaluation.groups import evaluate_subgroups
from crcrisk.studies.evaluation.incidence import evaluate_incidence
from crcrisk.studies.evaluation.paired import compare_aucs, compare_brier_scores
from crcrisk.studies.evaluation.predictions import Predictions
from crcrisk.studies.modelling.dataset import Dataset
from crcrisk.studies.modelling.predictor import to_floats
from crcrisk.studies.results import FINAL, Records, build_note
from crcrisk.studies.task import Expression, Subgroup, ValidationScheme
from crcrisk.studies.tasks.data import AnalysisData, Groups, flag_members
from crcrisk.studies.tasks.procedure import load_model
from crcrisk.studies.tasks.splits import read_parts


def describe_characteristics(
    data: AnalysisData,
    variables: Sequence[str],
    include_extra: bool,
    scheme: ValidationScheme,
    groups: Mapping[str, Expression],
) -> Records:
    """Yield Table 1. It is also given by split if `scheme`, that of `final`, is a holdout."""
    cohort = data.cohort
    data.require_columns(cohort.rows, variables, "cohort.describe")
    names = dict.fromkeys((*variables, *data.extra_candidates * include_extra))
    rows = cohort.rows.drop(columns="split", errors="ignore")
    if scheme.kind == "holdout" and (parts := read_parts(data, scheme)) is not None:
        rows = rows.assign(split=parts)
    masks = {label: data.evaluate_condition(each, cohort) for label, each in groups.items()}
    yield from describe_cohort(rows, data.select_encodable(names), groups=masks)


def evaluate_models(
    data: AnalysisData,
    details: Mapping[str, str],
    baselines: Mapping[str, Sequence[str]],
    bases: Mapping[str, str],
) -> Records:
    """Yield each model's performance in its `details`, and its differences from others.

    A model is compared with `final`, with its `baselines`, and with its model in `bases`.
    """
    tested = {name: data.load_predictions(name, "test") for name in details}
    tested = {name: each for name, each in tested.items() if each[1]}
    for name, (_, by_horizon) in tested.items():
        if details[name] == "auc":
            for predictions in by_horizon:
                yield from performance.evaluate_auc(predictions)
            continue
        is_full = details[name] == "full"
        evaluate_training = (
            performance.evaluate_performance if is_full else performance.evaluate_auc
        )
        for predictions in data.load_predictions(name, "train")[1]:
            yield from evaluate_training(predictions)
        for predictions in by_horizon:
            yield from performance.evaluate_performance(predictions)
        if name == FINAL and data.source.time_column:
            yield from evaluate_incidence(by_horizon[-1])
        if is_full and np.isnan(by_horizon[0].values).any():
            text = "Test rows with a level that no training row has are left out."
            yield build_note("unscored", "unseen_level", text)
    others = [name for name in tested if name != FINAL and details[name] != "auc"]
    pairs = [(first, name) for name in others for first in (FINAL, bases.get(name, FINAL))]
    for name, other in dict.fromkeys([*pairs, *pair_with_baselines(baselines, tested)]):
        if name in tested:
            (dataset, ours), (other_dataset, theirs) = tested[name], tested[other]
            for first, second in zip(ours, theirs, strict=True):
                aligned = align_predictions(second, other_dataset, first, dataset)
                yield from compare_aucs(first, aligned)
                yield from compare_brier_scores(first, aligned)


def evaluate_accuracy(
    data: AnalysisData,
    name: str,
    scheme: ValidationScheme,
    thresholds: Sequence[float],
    youden: bool,
) -> Records:
    """Yield the accuracy of the model `name` at `thresholds`, and at Youden's if `youden`."""
    splits = [data.load_predictions(name, split)[1] for split in ("train", "test")]
    model = load_model(data, name, scheme) if youden else None
    for horizon, apparent, tested in zip(data.horizons, *splits, strict=False):
        for predictions in (apparent, tested) if tested.is_absolute else ():
            yield from evaluate_thresholds(predictions, "fixed", thresholds)
        learned = model and model.learn_decisions(
            lambda training, _: find_youden_threshold(training), horizon
        )
        if learned:
            yield from evaluate_thresholds(apparent, "youden", [learned[0]])
            yield from evaluate_decisions(tested, "youden", *learned)


def evaluate_groups(
    data: AnalysisData,
    details: Mapping[str, str],
    subgroups: Sequence[Subgroup],
    subtypes: Mapping[str, Expression],
    thresholds: Sequence[float],
) -> Records:
    """Yield each model's test performance within `subgroups`, and for `subtypes` of cases."""
    cohort, groups = data.cohort, dict[str, Flags]()
    for subgroup in subgroups:
        masks = data.find_groups(subgroup, cohort)
        groups |= masks
        if len(cohort.rows) and not masks:
            template = "No row has a known {name}, so nothing is given by {name}."
            yield build_note("subgroups", "empty_subgroup", template, name=" and ".join(subgroup))
    cases = data.find_subtypes(subtypes, cohort)
    for name in (name for name in details if details[name] != "auc"):
        dataset, by_horizon = data.load_predictions(name, "test")
        is_member = flag_members(cohort.rows["person_id"], dataset.rows["person_id"])
        members = {label: m[is_member] for label, m in groups.items() if m[is_member].any()}
        for predictions in by_horizon:
            if details[name] == "full":
                # Accuracy in subgroups of a holdout split would rest on too few cases.
                cuts = thresholds if name == FINAL and predictions.is_absolute else ()
                yield from evaluate_subgroups(predictions, members, cuts)
            else:
                yield from evaluate_group_aucs(predictions, members)
            for label, mask in cases.items():
                subset = predictions.select_rows(mask[is_member], label)
                yield from performance.evaluate_auc(subset)
                yield from performance.evaluate_roc(subset)


def evaluate_group_aucs(predictions: Predictions, groups: Groups) -> Records:
    for label, mask in groups.items():
        yield from performance.evaluate_auc(predictions.select_rows(mask, label))


def pair_with_baselines(
    baselines: Mapping[str, Sequence[str]], fitted: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Yield each fitted model of `baselines` with the first of its baselines that is fitted."""
    for name, candidates in baselines.items():
        if name in fitted and (available := [each for each in candidates if each in fitted]):
            yield name, available[0]


def align_predictions(
    predictions: Predictions, dataset: Dataset, template: Predictions, target: Dataset
) -> Predictions:
    """Return `predictions`, which are for `dataset`, on the rows of `template` and `target`."""
    by_person = pd.Series(predictions.values, dataset.rows["person_id"])
    values = to_floats(by_person.reindex(target.rows["person_id"]))
    return replace(
        template, model=predictions.model, output_kind=predictions.output_kind, values=values
    )
