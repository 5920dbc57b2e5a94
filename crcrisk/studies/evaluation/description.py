"""Table 1: the distribution of each variable in a cohort."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from crcrisk.stats.inference import Flags
from crcrisk.studies.evaluation.groups import MISSING, RARE
from crcrisk.studies.modelling.columns import cast_columns
from crcrisk.studies.modelling.predictor import to_floats
from crcrisk.studies.modelling.terms import MIN_LEVEL_COUNT
from crcrisk.studies.results import Records

type _Summaries = Iterator[dict[str, dict[str, Any]]]
"""For each group of rows, the summary columns of each level."""


def describe_cohort(
    rows: pd.DataFrame, variables: Sequence[str], groups: Mapping[str, Flags] | None = None
) -> Records:
    """Summarise `variables` overall, by the column `outcome`, and in each of `groups`.

    If `rows` has a column `split`, the summaries are repeated within each split.
    """
    if rows.empty:
        return
    rows = cast_columns(rows, variables)
    all_rows, outcome = np.ones(len(rows), dtype=bool), to_floats(rows["outcome"])
    splits = {"all": all_rows}
    if "split" in rows:
        splits |= {s: (rows["split"] == s).to_numpy() for s in sorted(rows["split"].unique())}
    subgroups = {"all": all_rows, "outcome=1": outcome == 1, "outcome=0": outcome == 0}
    subgroups |= groups or {}
    masks = {(s, label): splits[s] & mask for s in splits for label, mask in subgroups.items()}
    positions: dict[tuple[str, str], int] = {}
    for name in variables:
        summarise = _summarise_numbers if rows[name].dtype == float else _count_levels
        summaries = summarise(rows[name], masks.values())
        for ((split, subgroup), mask), levels in zip(masks.items(), summaries, strict=True):
            labels = {"split": split, "subgroup": subgroup, "variable": name, "n": mask.sum()}
            for level, summary in levels.items():
                position = positions.setdefault((name, level), len(positions) + 1)
                yield "characteristics", labels | {"level": level, "position": position} | summary


def _summarise_numbers(column: pd.Series, masks: Iterable[Flags]) -> _Summaries:
    values = to_floats(column)
    is_missing = np.isnan(values)
    for mask in masks:
        observed = values[mask & ~is_missing]
        summary: dict[str, Any] = {"count": len(observed)}
        if len(observed) > 1:
            quartiles = np.percentile(observed, (25, 50, 75))
            summary |= zip(("lower_quartile", "median", "upper_quartile"), quartiles, strict=True)
            summary |= {"mean": observed.mean(), "sd": observed.std(ddof=1)}
        missing = {MISSING: {"count": (mask & is_missing).sum()}} if is_missing.any() else {}
        yield {"value": summary, **missing}


def _count_levels(column: pd.Series, masks: Iterable[Flags]) -> _Summaries:
    if column.dtype == "boolean":
        labels, codes = ["true", "false"], np.nan_to_num(1 - to_floats(column), nan=2).astype(int)
    else:
        codes = column.cat.codes.to_numpy(dtype=int) % (len(column.cat.categories) + 1)
        sizes = np.bincount(codes, minlength=len(column.cat.categories) + 1)
        # A free-text level that few rows have could identify those people.
        labels = [
            str(level) if column.cat.ordered or size >= MIN_LEVEL_COUNT else RARE
            for level, size in zip(column.cat.categories, sizes, strict=False)
        ]
    labels += [MISSING] if column.hasnans else []
    for mask in masks:
        counts: Counter[str] = Counter()
        for label, count in zip(labels, np.bincount(codes[mask], None, len(labels)), strict=True):
            counts[label] += int(count)
        yield {label: {"count": count} for label, count in counts.items()}
