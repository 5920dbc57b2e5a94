"""Reading a column of a user's table whose type, numeric or categorical, is not declared."""

import re

import pandas as pd

from crcrisk.errors import CrcriskError
from crcrisk.studies.modelling.terms import MAX_LEVELS
from crcrisk.tables.header import normalize_column_name
from crcrisk.tables.input_table import SEX, InputTable
from crcrisk.tables.text import normalize_text

# A sign or symbol may precede a number, but `<50` is the label of a category.
_NUMBER = re.compile(r"[^\w<>≤≥]?[\d.,' ]*\d\.?(e[-+]?\d+)?")
_SAMPLE_CELLS = 1000


def read_covariate(table: InputTable, name: str, *, required: bool = False) -> pd.Series:
    """Read the column `name` as numbers if most cells are numeric, and otherwise as levels.

    A typing error in a numeric column is therefore rejected, and does not become a level.
    """
    text = table.read_text(name, required=required)
    sample = text.dropna()[:_SAMPLE_CELLS]
    if 2 * sum(bool(_NUMBER.fullmatch(normalize_text(cell))) for cell in sample) >= len(sample):
        return table.read_numbers(name, required=required)
    if normalize_column_name(name) in {"sex", "gender"}:
        return table.read_categories(name, SEX, required=required)
    levels = text.map({cell: normalize_text(cell) for cell in text.dropna().unique()})
    if levels.nunique() > MAX_LEVELS:
        raise CrcriskError(
            f"{table.path}, column '{name}': text with over {MAX_LEVELS} values can't be used as "
            "categories. Write it as plain numbers, or group its values."
        )
    return levels
