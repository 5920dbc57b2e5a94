"""Describe and read the library of scores. sql/multiscore/library.sql decides which are kept."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import batched

import numpy as np
import pandas as pd

from crcrisk.engine.execution.context import NodeContext
from crcrisk.engine.model.digest import compute_digest
from crcrisk.errors import CrcriskError, suggest_name
from crcrisk.stats.inference import Floats
from crcrisk.studies.composite import tables as t
from crcrisk.studies.composite.catalog_metadata import join_id_lists, read_metadata
from crcrisk.studies.composite.settings import RULES_TABLE

type ScoreBatches = Iterator[tuple[list[str], Floats]]
"""Batches of score names, each with a matrix of people by scores."""

# The Catalog's copies of the paper's two scores, inferred from its metadata.
_DEFAULT_COMPARATORS = {"known_loci": "PGS003850", "genome_wide": "PGS003852"}
_COLUMN_BATCH_SIZE = 100


def describe_scores(
    context: NodeContext, matching_table: str, comparators: Mapping[str, str | None]
) -> None:
    """Write the metadata of every score. `comparators` maps each role to its configured score."""
    computed = context.read_table(matching_table).rename(
        columns={"trait_reported": "trait", "set_aside": "is_set_aside"}
    )
    computed["is_unreadable"] = computed["rows_read"] == 0
    names = [name for name in context.get_column_types(t.PRECOMPUTED.name) if name != "person_id"]
    if repeated := {name.lower() for name in names} & set(computed["score"].str.lower()):
        raise CrcriskError(
            f"'{min(repeated)}' is both a scoring file and a column of `ready_scores`. Remove one."
        )
    missing_fractions = [
        fraction
        for batch in batched(names, _COLUMN_BATCH_SIZE, strict=False)
        for fraction in context.read_table(t.PRECOMPUTED.name, batch).isna().mean().tolist()
    ]
    precomputed = {"score": pd.array(names, dtype="str"), "missing_share": missing_fractions}
    scores = pd.concat([computed, pd.DataFrame(precomputed)]).set_index("score")
    scores = scores.mask(scores.eq("").fillna(False))
    metadata = read_metadata(context.node.files["score_metadata"], scores.index)
    trait_ids = map(join_id_lists, zip(scores["trait_ids"], metadata["trait_ids"], strict=True))
    scores = scores.combine_first(metadata).reindex(scores.index)
    roles = {_resolve_comparator(scores, role, name): role for role, name in comparators.items()}
    scores = scores.assign(
        trait_ids=pd.array(list(trait_ids), dtype="str"),
        compared_as=scores.index.map(roles.get),
        cohorts_complete=scores["cohorts_complete"].eq(True),
    )
    context.write_table(t.CANDIDATES.name, scores.reset_index()[list(t.CANDIDATES.columns)])


def _resolve_comparator(scores: pd.DataFrame, role: str, name: str | None) -> str | None:
    usable = scores.index[~scores["is_set_aside"].eq(True)]
    if name is None:
        return _DEFAULT_COMPARATORS[role] if _DEFAULT_COMPARATORS[role] in usable else None
    setting = f"crcrisk.toml: [multiscore] {role}_score is '{name}'"
    if name not in scores.index:
        hint = suggest_name(name, scores.index)
        raise CrcriskError(f"{setting}, which is not among the study's scores.{hint}")
    if name not in usable:
        raise CrcriskError(f"{setting}, which cannot be used. {scores['reason'][name]}")
    return name


def find_scored_people(context: NodeContext, score_tables: Sequence[str]) -> None:
    """Write the people who have every comparator score and most of the retained scores."""
    ids = (context.read_table(table, ["person_id"])["person_id"] for table in score_tables)
    people = pd.Index(pd.concat(ids).unique(), name="person_id")
    retained = list_retained_scores(context)
    missing_counts = np.zeros(len(people))
    for _, values in iter_score_batches(context, score_tables, retained, people):
        missing_counts += np.isnan(values).sum(axis=1)
    roles = context.read_table(t.CANDIDATES.name).set_index("score")["compared_as"].dropna()
    comparators = pd.DataFrame(index=people)
    for names, values in iter_score_batches(context, score_tables, list(roles.index), people):
        comparators[list(roles[names])] = values
    (rules,) = context.read_rows(RULES_TABLE)
    is_scored = missing_counts < rules["max_missing"] * max(len(retained), 1)
    context.write_table(t.SCORED_PEOPLE.name, comparators[is_scored].dropna().reset_index())


def list_retained_scores(context: NodeContext) -> list[str]:
    return [row["score"] for row in context.read_rows(t.LIBRARY) if row["status"] == "kept"]


def iter_score_batches(
    context: NodeContext, score_tables: Sequence[str], names: Sequence[str], people: pd.Index[str]
) -> ScoreBatches:
    """Yield the scores in `names`, with one row for each of `people`; NaN where missing."""
    for table in score_tables:
        columns = context.get_column_types(table)
        present = (name for name in names if name in columns)
        for batch in batched(present, _COLUMN_BATCH_SIZE, strict=False):
            frame = context.read_table(table, ["person_id", *batch], ordered=False)
            yield list(batch), frame.set_index("person_id").reindex(people).to_numpy(np.float64)


def compute_composite(
    context: NodeContext, score_tables: Sequence[str], weights: pd.DataFrame, people: pd.Index[str]
) -> Floats:
    """Sum the centred scores of `people` by `weights`. A missing score contributes 0."""
    total = np.zeros(len(people))
    for names, values in iter_score_batches(context, score_tables, list(weights.index), people):
        for name, column in zip(names, values.T, strict=True):
            total += weights["weight"][name] * np.nan_to_num(column - weights["centre"][name])
    return total


def compute_composite_id(weights: pd.DataFrame) -> str:
    """Return the id that links a model file to its scoring file. `weights` is indexed by score."""
    return t.COMPOSITE_ID_PREFIX + compute_digest(weights[["weight", "centre"]].to_dict())
