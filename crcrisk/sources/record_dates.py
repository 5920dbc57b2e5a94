"""Dates in health records, where a value such as 1900-01-01 or 9999-12-31 is a placeholder."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from crcrisk.tables.reader import InputTable

type Dates = NDArray[np.datetime64]

# The latest past placeholder and the earliest future one of UK Biobank's coding 819.
PAST_PLACEHOLDER, FUTURE_PLACEHOLDER = "1909-09-09", "2037-07-07"
_BOUNDS = np.array([PAST_PLACEHOLDER, FUTURE_PLACEHOLDER], "datetime64[D]").view(np.int64)


def find_placeholders(dates: Dates) -> NDArray[np.intp]:
    """Return the indices of `dates`, of dtype `datetime64[D]`, that are placeholders or NaT."""
    days = dates.view(np.int64)  # Integers compare several times faster than dates.
    return np.flatnonzero((days <= _BOUNDS[0]) | (days >= _BOUNDS[1]))


def clear_placeholders(dates: Dates) -> Dates:
    """Return a copy of `dates` with NaT for each placeholder."""
    cleared = dates.copy()
    cleared[find_placeholders(dates)] = np.datetime64("NaT", "D")
    return cleared


def read_record_dates(table: InputTable, name: str) -> pd.Series[pd.Timestamp]:
    dates = table.read_dates(name).to_numpy().astype("datetime64[D]")
    return pd.Series(clear_placeholders(dates), name=name)


def is_valid_period(
    start: pd.Series[pd.Timestamp], end: pd.Series[pd.Timestamp]
) -> pd.Series[bool]:
    """Whether `start` is present and not after `end`. A missing `end` is an open period."""
    return start.notna() & ~(end < start)
