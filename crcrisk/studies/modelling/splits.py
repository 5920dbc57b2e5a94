"""Splits and folds that keep each family together and are independent of row order.

Families are ranked by a seeded hash of their id within each stratum, so a refresh of the data
moves only the families at a boundary. Rows need `person_id`; `family_id` is optional.
"""

from collections.abc import Mapping, Sequence
from hashlib import blake2b

import numpy as np
import pandas as pd

from crcrisk.stats.inference import Floats, Integers


def sort_by_person_id(rows: pd.DataFrame) -> pd.DataFrame:
    """Sort `rows`, so that resampling and rounding are independent of the input order."""
    return rows.sort_values("person_id", ignore_index=True)


def get_family_ids(rows: pd.DataFrame) -> pd.Series[str]:
    people = rows["person_id"].astype("str")
    return rows["family_id"].astype("str").fillna(people) if "family_id" in rows else people


def assign_splits(
    rows: pd.DataFrame, fractions: Mapping[str, float], strata: Sequence[str], seed: int
) -> pd.Series[str]:
    """Return each row's split, for `fractions` such as `{"test": 0.2, "train": 0.8}`."""
    sizes = np.array(list(fractions.values()))
    edges = sizes.cumsum()[:-1] / sizes.sum()
    split_indices = edges.searchsorted(
        _compute_quantile_positions(rows, strata, f"split {seed}"), "right"
    )
    return pd.Series(np.array(list(fractions))[split_indices], index=rows.index, dtype="str")


def assign_folds(
    rows: pd.DataFrame, fold_count: int, seed: int, strata: Sequence[str] = ("outcome",)
) -> Integers:
    """Return each row's fold, from 0 to `fold_count` - 1, balanced within `strata`."""
    return (_compute_quantile_positions(rows, strata, f"folds {seed}") * fold_count).astype(
        np.int64
    )


def _compute_quantile_positions(rows: pd.DataFrame, strata: Sequence[str], salt: str) -> Floats:
    """Return the rank of each row's family within its stratum, scaled to (0, 1)."""
    if rows.empty:
        return np.empty(0)
    family, ids = pd.factorize(get_family_ids(rows), sort=True)
    digests = [blake2b(f"{salt} {id_}".encode(), digest_size=8).digest() for id_ in ids.tolist()]
    hashes = np.frombuffer(b"".join(digests), dtype=">u8").astype(np.uint64)
    stratum = rows.groupby(list(strata), dropna=False).ngroup().to_numpy()
    # A family takes its members' highest stratum: that of the cases, if outcome is first.
    family_strata = np.zeros(len(ids), dtype=np.int64)
    np.maximum.at(family_strata, family, stratum)
    sizes = np.bincount(family)
    totals = np.bincount(family_strata, sizes)
    order = np.lexsort((hashes, family_strata))
    midpoints = np.empty(len(ids))
    midpoints[order] = sizes[order].cumsum() - sizes[order] / 2
    positions = (midpoints - (totals.cumsum() - totals)[family_strata]) / totals[family_strata]
    return np.asarray(positions[family], dtype=float)
