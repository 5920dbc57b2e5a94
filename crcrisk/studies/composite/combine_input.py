"""Read a table of scores, confounders and outcomes into arrays for the elastic net."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from crcrisk import progress
from crcrisk.errors import CrcriskError
from crcrisk.studies.composite.precomputed_scores import select_score_columns
from crcrisk.studies.modelling.covariates import read_covariate
from crcrisk.tables.ids import PERSON_ID_ALIASES
from crcrisk.tables.input_table import InputTable
from crcrisk.tables.reader import read_table

_NEVER_SCORES = ("person_id", "family_id", "FID", "SID")


@dataclass(frozen=True)
class ScoreTable:
    """Rows are sorted by id, so results do not depend on the row order of the file."""

    people: pd.DataFrame
    """`person_id` and `outcome`; `family_id` and `fold` where the file has them."""
    x: NDArray[np.float64]
    terms: list[str]
    confounder_terms: int
    """The number of leading columns of `x` that are confounders."""


def read_score_table(
    file: Path, outcome: str, adjust: Sequence[str], ignore: Sequence[str], fold_column: str | None
) -> ScoreTable:
    role_columns = [outcome, *adjust, *ignore, *([fold_column] if fold_column else [])]
    ids = [name for name in _NEVER_SCORES if name not in role_columns]
    text, aliases = [*role_columns, *ids, *PERSON_ID_ALIASES], {"person_id": PERSON_ID_ALIASES}
    table = read_table(file, role_columns, optional=ids, aliases=aliases, numeric_except=text)
    if len({table.get_header(name) for name in role_columns}) < len(role_columns):
        raise CrcriskError("A column is named twice. Give each column one role.")
    scores = _select_score_headers(table)
    people = pd.DataFrame({"outcome": _read_outcomes(table, outcome).astype(float)})
    confounders = pd.concat(
        [people[[]], *(_encode_confounder(table, name) for name in adjust)], axis=1
    )
    people["person_id"] = _read_row_ids(table, scores, pd.concat([people, confounders], axis=1))
    if "family_id" in table:
        people["family_id"] = table.read_ids("family_id", required=False)
    if fold_column:
        people["fold"] = table.read_ids(fold_column)
    people = people.sort_values("person_id")
    order, first = people.index.to_numpy(), confounders.shape[1]
    x = np.empty((len(table), first + len(scores)), order="F")
    x[:, :first] = confounders.to_numpy(dtype=float)[order]
    try:
        table.fill_matrix(x[:, first:], scores, order, required=True)
        _reject_outcome_copies(table, scores, x[:, first:], people["outcome"].to_numpy() == 1)
    except CrcriskError as error:
        hint = "If the column is not a score, name it with --adjust or --ignore."
        raise CrcriskError(f"{error} {hint}") from None
    return ScoreTable(people, x, [*confounders.columns, *scores], first)


def _select_score_headers(table: InputTable) -> list[str]:
    """Return the headers of `table` that have no other role and are not ids or PLINK's counts."""
    others = [table.get_header(name) for name in table.other_columns]
    # Which columns are PLINK's phenotypes shows only in the whole header.
    possible = set(select_score_columns([header.strip() for header in table.headers]))
    scores = [header for header in others if header in possible]
    if not scores:
        raise CrcriskError(f"{table.path} has no columns left to combine. Add one for each score.")
    if unused := sorted(set(others) - set(scores)):
        progress.log_info(f"{table.path}: columns not used: {', '.join(unused[:20])}.")
    return scores


def _read_outcomes(table: InputTable, name: str) -> pd.Series[bool]:
    """Read the column `name`. PLINK files (`#FID` or `#IID`) code controls as 1 and cases as 2."""
    text = table.read_text(name, required=True)
    if table.headers[0] in ("#FID", "#IID") and set(text.unique()) == {"1", "2"}:
        return text == "2"
    return table.read_flags(name, required=True)


def _reject_outcome_copies(
    table: InputTable, scores: list[str], x: NDArray[np.float64], is_case: NDArray[np.bool_]
) -> None:
    """Reject a column of `x` that has one value for all cases and another for all controls."""
    first_case, first_control = x[is_case.argmax()], x[is_case.argmin()]
    for header, column, case, control in zip(scores, x.T, first_case, first_control, strict=True):
        if case != control and np.array_equal(column, np.where(is_case, case, control)):
            raise CrcriskError(f"{table.path}, column '{header}': it repeats the outcome.")


def _encode_confounder(table: InputTable, name: str) -> pd.DataFrame:
    """Return a numeric column unchanged, or indicators of all but the first level of a text one."""
    header, values = table.get_header(name), read_covariate(table, name, required=True)
    if pd.api.types.is_numeric_dtype(values):
        return values.to_frame(header)
    is_singleton = ~values.duplicated(keep=False)
    table.reject_rows(
        is_singleton, name, "is a level that no other row has. Correct it, or merge the level"
    )
    return pd.get_dummies(values, prefix=header, prefix_sep="=", drop_first=True, dtype=float)


def _read_row_ids(table: InputTable, scores: list[str], others: pd.DataFrame) -> pd.Series[str]:
    """Return the person ids of `table`, or hashes of the row values if it has no id column."""
    if "person_id" not in table:
        values = np.column_stack([others, table.read_matrix(scores, required=True)])
        return pd.util.hash_pandas_object(pd.DataFrame(values), index=False).astype("str")
    ids = table.read_ids("person_id")
    table.reject_rows(
        ids.duplicated(), "person_id", "repeats an earlier row's. Keep one row a person"
    )
    return ids
