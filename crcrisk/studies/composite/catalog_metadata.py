"""The PGS Catalog's tables of scores and of their development samples."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from crcrisk.errors import CrcriskError
from crcrisk.genetics.files import CATALOG_ID
from crcrisk.studies.composite.precomputed_scores import PLINK_SUFFIX
from crcrisk.tables.reader import read_table

_HEADERS = {
    "score": ("Polygenic Score (PGS) ID", "pgs_id"),
    "trait": ("Reported Trait", "trait_reported"),
    "trait_ids": ("Mapped Trait(s) (EFO ID)", "trait_efo"),
    "licence": ("License/Terms of Use", "license"),
    "cohorts": ("Cohort(s)",),
    "sample_set": ("PGS Sample Set (PSS)",),
}
_SCORE_FIELDS = ["trait", "trait_ids", "licence"]


def read_metadata(paths: Iterable[Path], scores: pd.Index[str]) -> pd.DataFrame:
    """Return the traits, licence and development cohorts that `paths` record for `scores`."""
    rows = [pd.DataFrame(columns=["score", *_SCORE_FIELDS, "cohorts"], dtype="str")]
    samples = rows.copy()
    for path in paths:
        table = read_table(path, ["score"], optional=list(_HEADERS)[1:], aliases=_HEADERS)
        if "sample_set" in table or not any(name in table for name in [*_SCORE_FIELDS, "cohorts"]):
            raise CrcriskError(
                f"{path} describes neither scores nor their development samples. Give the "
                "Catalog's pgs_all_metadata_scores.csv or "
                "pgs_all_metadata_score_development_samples.csv."
            )
        rows.append(pd.DataFrame({name: table.read_text(name) for name in rows[0].columns}))
        rows[-1]["score"] = rows[-1]["score"].map(_normalize_score_name, na_action="ignore")
        samples += rows[-1:] * ("cohorts" in table)
    metadata = pd.concat(rows).groupby("score")[_SCORE_FIELDS].first()
    cohorts = pd.concat(samples).replace("NR", pd.NA).groupby("score")["cohorts"]
    metadata = metadata.assign(
        development_cohorts=cohorts.agg(join_id_lists),
        cohorts_complete=cohorts.count() == cohorts.size(),
    )
    return metadata.reindex([_normalize_score_name(name) for name in scores]).set_axis(scores)


def _normalize_score_name(name: str) -> str:
    """Return the Catalog id in `name`, or else `name` in upper case without a PLINK suffix."""
    match = CATALOG_ID.search(name)
    return (match[0] if match else PLINK_SUFFIX.sub("", name)).upper()


def join_id_lists(lists: Iterable[object]) -> str | None:
    """Merge delimited `lists` of ids into one sorted, upper-case list joined by `|`."""
    texts = (text.upper().replace(":", "_") for text in lists if isinstance(text, str))
    ids = {part.strip() for text in texts for part in re.split(r"[|,;\n]", text)}
    return "|".join(sorted(ids - {""})) or None
