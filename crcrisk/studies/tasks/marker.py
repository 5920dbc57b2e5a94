"""A marker on its own: its AUC, its distribution, and the incidence in its quintiles."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from crcrisk.stats.incidence import estimate_cumulative_incidence
from crcrisk.stats.inference import Floats, compute_wald_limits
from crcrisk.studies.evaluation.performance import evaluate_auc
from crcrisk.studies.modelling.predictor import to_floats
from crcrisk.studies.modelling.splits import sort_by_person_id
from crcrisk.studies.results import FINAL, Records, build_note
from crcrisk.studies.spec import Marker
from crcrisk.studies.task import Expression, OutcomeWindow, Subgroup
from crcrisk.studies.tasks.data import AnalysisData, Groups, build_predictions, group_by_value
from crcrisk.studies.tasks.evaluation import evaluate_group_aucs

_QUINTILE_COUNT = 5
_CURVE_INTERVAL_COUNT = 24
_BIN_EDGES_IN_SD = np.linspace(-3, 3, 25)


def evaluate_marker(
    data: AnalysisData,
    marker: Marker,
    window: OutcomeWindow,
    subgroups: Sequence[Subgroup],
    subtypes: Mapping[str, Expression],
) -> Records:
    """The marker learns nothing from outcomes, so it is described in the whole cohort."""
    name, cohort = marker.column, data.cohort
    training, final = data.load_predictions(FINAL, "train")
    if not final:
        return
    if not data.load_predictions(f"without_{name}", "test")[1]:
        template = "There is no {label}, so the model is fitted without one."
        yield build_note(f"no_{name}", "no_marker", template, label=marker.label)
        return
    if data.load_predictions(f"with_{name}", "test")[1]:
        template = "The {label} is not in the final model; `{model}` shows what it would add."
        yield build_note(
            name, "marker_not_selected", template, label=marker.label, model=f"with_{name}"
        )
    values, reference = to_floats(cohort.rows[name]), to_floats(training.rows[name].dropna())
    groups = data.find_subtypes(subtypes, cohort)
    for subgroup in subgroups:
        groups |= data.find_groups(subgroup, cohort)
    for horizon in data.horizons:
        predictions = build_predictions(name, "score", cohort, values, horizon)
        yield from evaluate_auc(predictions)
        yield from evaluate_group_aucs(predictions, groups)
    if marker.event and window.case_time_column and cohort.sampling.design == "cohort":
        data.require_columns(cohort.rows, [window.case_time_column, marker.event], "marker")
        edges = np.quantile(reference, np.arange(1, _QUINTILE_COUNT) / _QUINTILE_COUNT)
        quintiles = np.where(np.isnan(values), 0, np.digitize(values, edges) + 1)
        for quintile in np.unique(quintiles[quintiles > 0]):
            rows = cohort.rows[quintiles == quintile]
            yield from _estimate_incidence(rows, marker, window, f"{name}_quintile={quintile}")
    mean, sd = float(reference.mean()), float(reference.std(ddof=1))
    by_outcome = {f"outcome={value}": cohort.outcome == value for value in (0, 1)}
    yield from _describe_distributions(name, "all", (values - mean) / sd, by_outcome)
    if marker.reference_table:
        population = sort_by_person_id(data.read_table(marker.reference_table))
        by_group = group_by_value(marker.reference_group, population[marker.reference_group])
        standardised = (to_floats(population[name]) - mean) / sd
        yield from _describe_distributions(name, "biobank", standardised, by_group)


def _estimate_incidence(
    rows: pd.DataFrame, marker: Marker, window: OutcomeWindow, subgroup: str
) -> Records:
    time, event = to_floats(rows[window.case_time_column]), to_floats(rows[marker.event])
    grid = np.linspace(0, window.length or 0, _CURVE_INTERVAL_COUNT + 1)
    days = np.unique(grid.round()).tolist()
    labels = {"model": marker.column, "split": "all", "subgroup": subgroup, "n": len(rows)}
    for day, estimate in zip(
        days, estimate_cumulative_incidence(time, event, days, 1), strict=True
    ):
        counts = {
            "events": (event[time <= day] == 1).sum(),
            "deaths": (event[time <= day] > 1).sum(),
            "at_risk": (time >= day).sum(),
        }
        yield "incidence", {**labels, "day": day, "time": day, **estimate._asdict(), **counts}


def _describe_distributions(name: str, split: str, scores: Floats, groups: Groups) -> Records:
    edges = [np.nan, *_BIN_EDGES_IN_SD, np.nan]
    for subgroup, mask in groups.items():
        values = scores[mask & ~np.isnan(scores)]
        if len(values) < 2:
            continue
        labels = {"model": name, "split": split, "subgroup": subgroup, "n": len(values)}
        sd = values.std(ddof=1)
        mean = compute_wald_limits(values.mean(), sd / np.sqrt(len(values)))
        yield "metrics", {**labels, "metric": "mean", **mean._asdict()}
        yield "metrics", {**labels, "metric": "sd", "estimate": sd}
        counts = np.bincount(np.digitize(values, _BIN_EDGES_IN_SD), minlength=len(edges) - 1)
        for number, count in enumerate(counts, start=1):
            bounds = {"bin": number, "bin_from": edges[number - 1], "bin_to": edges[number]}
            yield "distributions", {**labels, **bounds, "count": count}
