"""Select the composite with a cross-validated elastic net over the library."""

import numpy as np
import pandas as pd

from crcrisk import progress
from crcrisk.engine.execution.context import NodeContext
from crcrisk.sources.schema import LINKED_CANCERS
from crcrisk.stats.elastic_net_cv import cross_validate
from crcrisk.stats.inference import Floats
from crcrisk.studies.composite import tables as t
from crcrisk.studies.composite.library import (
    ScoreBatches,
    compute_composite,
    iter_score_batches,
    list_retained_scores,
)
from crcrisk.studies.composite.settings import SelectionSettings
from crcrisk.studies.modelling.dataset import Dataset
from crcrisk.studies.modelling.encoder import FeatureEncoder
from crcrisk.studies.modelling.spec import ModelSpec
from crcrisk.studies.modelling.splits import assign_folds, sort_by_person_id


def select_composite(
    context: NodeContext, score_tables: tuple[str, ...], settings: SelectionSettings, seed: int
) -> None:
    """Write the composite, its weights and the tuning curves; nothing with too few cases."""
    cohort, names = context.read_table(t.COHORT), list_retained_scores(context)
    rows = sort_by_person_id(cohort[cohort["study_group"] == "selection"])
    case_count = int(rows["outcome"].sum())
    min_count = max(settings.min_training_cases, 2 * settings.folds)
    is_large_enough = min(case_count, len(rows) - case_count) >= min_count
    if not (names and is_large_enough) or has_only_gp_outcomes(context, rows):
        return
    progress.log_info(f"Selecting among {len(names):,} scores.")
    batches = iter_score_batches(context, score_tables, names, pd.Index(rows["person_id"]))
    weights, tuning = _fit_elastic_net(rows, batches, len(names), settings, seed)

    people = context.read_table(t.SCORED_PEOPLE.name, ["person_id"])
    composite = compute_composite(context, score_tables, weights, pd.Index(people["person_id"]))
    metadata = context.read_table(t.CANDIDATES.name).set_index("score").reindex(weights.index)
    weights[["trait", "licence"]] = metadata[["trait", "licence"]]
    is_nonadditive = metadata["is_additive"].eq(False)
    weights["not_folded_because"] = pd.Series(index=weights.index, dtype="str").case_when(
        [
            (metadata["file"].isna(), "It is a ready score, with no scoring file."),
            (is_nonadditive, "It has dominant, recessive or per-genotype weights."),
        ]
    )
    context.write_table(t.COMPOSITE.name, people.assign(composite=composite))
    context.write_table(t.WEIGHTS.name, weights.reset_index())
    context.write_table(t.TUNING.name, tuning)


def has_only_gp_outcomes(context: NodeContext, rows: pd.DataFrame) -> bool:
    """Return whether GP records are the only source of the outcome for any of `rows`."""
    if context.read_rows(LINKED_CANCERS) or len(context.read_table(t.FINDINGS.name, ["person_id"])):
        return False
    labels = context.read_table(t.LABELS.name, ["person_id", "is_labelled"])
    return not rows["person_id"].isin(labels["person_id"][labels["is_labelled"].eq(True)]).all()


def build_confounder_matrix(rows: pd.DataFrame, settings: SelectionSettings) -> Floats:
    """Return one column for each confounder term that varies in `rows`."""
    spec = ModelSpec(candidates=tuple(settings.confounders), missing="mean")
    return FeatureEncoder(spec).fit(Dataset(rows)).design_.matrix[:, 1:]


def _fit_elastic_net(
    rows: pd.DataFrame,
    batches: ScoreBatches,
    score_count: int,
    settings: SelectionSettings,
    seed: int,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the non-zero weights by score, and the tuning curves, of the selection `rows`."""
    confounders = build_confounder_matrix(rows, settings)
    offset = confounders.shape[1]
    x = np.empty((len(rows), offset + score_count), order="F")
    x[:, :offset] = confounders
    names: list[str] = []
    for batch_names, values in batches:
        is_present = ~np.isnan(values)
        means = np.nansum(values, axis=0) / np.maximum(is_present.sum(axis=0), 1)
        x[:, offset + len(names) :][:, : len(batch_names)] = np.where(is_present, values, means)
        names += batch_names
    fit = cross_validate(
        x,
        rows["outcome"],
        assign_folds(rows, settings.folds, seed),
        np.arange(offset + score_count) >= offset,
        alphas=settings.alphas,
        estimator=settings.estimator,
    )
    slopes = np.where(fit.penalised, fit.coefficients, 0)
    columns = np.flatnonzero(slopes)
    weights = {
        "weight": slopes[columns] / (x @ slopes).std(),
        "centre": [x[:, column].mean() for column in columns],
        "log_odds_per_sd": [slopes[column] * x[:, column].std() for column in columns],
    }
    index = pd.Index([names[column - offset] for column in columns], name="score", dtype="str")
    return pd.DataFrame(weights, index), pd.DataFrame(fit.build_rows())
