"""Check and cast the columns that a model reads."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from crcrisk.errors import CrcriskError, suggest_name
from crcrisk.studies.modelling.predictor import to_floats
from crcrisk.studies.modelling.terms import MAX_LEVELS

_TEXT_TYPES = {"string", "categorical"}
_NUMERIC_TYPES = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}


def check_names(names: Iterable[str], valid_names: Collection[str], setting: str) -> None:
    """Raise if one of `names`, the value of `setting`, is not in `valid_names`."""
    for name in names:
        if name not in valid_names:
            hint = suggest_name(name, valid_names) or f" It has: {', '.join(valid_names)}."
            raise CrcriskError(f"`{setting}` names '{name}', which the cohort lacks.{hint}")


def cast_columns(
    rows: pd.DataFrame, names: Iterable[str], levels: Mapping[str, Sequence[str]] | None = None
) -> pd.DataFrame:
    """Cast the columns `names` to floats, nullable booleans or categoricals.

    `levels` orders a category's levels, with the reference first. Without it, the reference is the
    most frequent level in the training rows.
    """
    return rows.assign(**{n: cast_column(rows[n], (levels or {}).get(n)) for n in names})


def is_encodable(column: pd.Series) -> bool:
    """Return false for dates, and for text with more than `MAX_LEVELS` distinct values."""
    value_type = pd.api.types.infer_dtype(column, skipna=True)
    if value_type in _TEXT_TYPES:
        return column.nunique() <= MAX_LEVELS
    return value_type in {*_NUMERIC_TYPES, "boolean"}


def cast_column(column: pd.Series, level_order: Sequence[str] | None = None) -> pd.Series:
    value_type = pd.api.types.infer_dtype(column, skipna=True)
    if value_type == "boolean":
        return column.astype("boolean")
    if value_type in _NUMERIC_TYPES or column.isna().all():
        values = to_floats(column)
        if np.isinf(values).any():
            raise CrcriskError(f"The column '{column.name}' holds infinite values. Correct them.")
        return pd.Series(values, column.index, name=column.name)
    if value_type not in _TEXT_TYPES:
        raise CrcriskError(
            f"The column '{column.name}' holds {value_type} values. A predictor is a number, a "
            "flag or text: derive one from it in the cohort's SQL."
        )
    column = column.astype("category")
    if level_order is None:
        return column
    others = [level for level in column.cat.categories if level not in level_order]
    return column.cat.set_categories([*level_order, *others], ordered=True)


def cast_to_category(column: pd.Series) -> pd.Series:
    """Treat numbers as ordered levels, named without a trailing ".0"."""
    if column.dtype != float:
        return column
    column = column.astype("category").cat.as_ordered()
    return column.cat.rename_categories(lambda value: str(value).removesuffix(".0"))
