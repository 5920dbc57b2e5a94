"""Writes text in the format of UK Biobank's portal: tabs, no quotes, day-first dates."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from crcrisk.simulate.population import Dates

_FIRST_DAY, _LAST_DAY = np.datetime64("1900-01-01"), np.datetime64("2037-12-31")


def append_rows(path: Path, columns: Mapping[str, Any], delimiter: str = "\t") -> None:
    """Append `columns` to the file at `path`, with a header if the file is new."""
    arrays = {
        name: values if isinstance(values, pa.Array) else pa.array(values, from_pandas=True)
        for name, values in columns.items()
    }
    options = csv.WriteOptions(include_header=False, delimiter=delimiter, quoting_style="none")
    with path.open("ab") as file:
        if not file.tell():
            file.write((delimiter.join(columns) + "\n").encode())
        csv.write_csv(pa.table(arrays), file, options)


def format_day_first(dates: Dates) -> pa.Array:
    offsets = (dates.astype("datetime64[D]") - _FIRST_DAY).astype(np.int64)
    return _build_date_strings().take(pa.array(offsets, mask=np.isnat(dates)))


def encode_latin1(texts: Sequence[str], indices: NDArray[np.integer]) -> pa.Array:
    """Encode `texts` at `indices` as Latin-1: real files store the micro sign as byte 0xB5."""
    encoded = pa.array([text.encode("latin-1") for text in texts], pa.binary())
    return encoded.view(pa.string()).take(indices)


@cache
def _build_date_strings() -> pa.Array:
    return pa.array(list(pd.date_range(_FIRST_DAY, _LAST_DAY).strftime("%d/%m/%Y")), pa.string())
