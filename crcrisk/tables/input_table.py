"""Typed access to a table's columns: numbers, dates, flags and categories."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from crcrisk.parallel import map_in_threads
from crcrisk.tables.batch import RawBatch
from crcrisk.tables.dates import AMBIGUOUS_DATE, DateOrder, infer_date_orders, parse_date
from crcrisk.tables.header import ColumnSelection, normalize_column_name
from crcrisk.tables.numbers import (
    NUMBER,
    POINT_AS_SEPARATOR,
    infer_decimal_marks,
    parse_measurement,
    parse_number,
)
from crcrisk.tables.text import MISSING_VALUE_MESSAGE, UNKNOWN_MARKERS, CellError, normalize_text
from crcrisk.tables.text_table import TextTable

type Vocabulary = Mapping[str, Sequence[str]]
"""Maps each category to its aliases."""

SEX: Vocabulary = {"female": ("f", "woman", "women"), "male": ("m", "man", "men")}
YES_NO: Vocabulary = {"yes": ("y", "true", "t", "1"), "no": ("n", "false", "f", "0")}
_SAMPLE_CELL_COUNT = 5_000


class InputTable(TextTable):
    def __init__(
        self, path: Path, batch: RawBatch, selection: ColumnSelection, date_order: DateOrder | None
    ) -> None:
        super().__init__(path, batch, selection)
        self.date_order = date_order
        """As configured, or as proven by the dates that have been read."""

    def read_numbers(
        self, name: str, *, required: bool = False, units: Mapping[str, float] | None = None
    ) -> pd.Series[float]:
        """Return finite floats or NaN. `units` maps each allowed suffix to its scale factor."""
        return pd.Series(self._parse_numbers(name, required, units or {}), name=name, copy=False)

    def read_measurements(self, name: str, bounds: pd.Series[float] | None = None) -> pd.DataFrame:
        """Parse test results, such as `<10 ug/g`, from a column that may contain free text.

        Returns the columns `value`, `unit` (from the cell) and `is_unparsed` (text with no value).
        `bounds` is -1 where another column marks the result as `<`, and 1 where it marks `>`.
        """
        values = self._cast_to_floats(name)
        units, has_text = pa.nulls(len(self), pa.string()), np.zeros(len(self), bool)
        if values is None:
            cells, indices = self._encode_cells(name)
            parse = partial(parse_measurement, marks=self._choose_decimal_marks(cells))
            pair_type = pa.struct({"value": pa.float64(), "unit": pa.string()})
            values, units = self._parse_cells(name, cells, indices, parse, pair_type).flatten()
            has_text = np.array([cell not in UNKNOWN_MARKERS for cell in cells], bool)[indices]
        numbers = values.to_numpy(zero_copy_only=False)
        if bounds is not None:
            numbers = np.nextafter(numbers, numbers + bounds.fillna(0).to_numpy(float))
        return pd.DataFrame(
            {
                "value": np.where(np.isinf(numbers), np.nan, numbers),
                "unit": self._to_series(name, units),
                "is_unparsed": np.isinf(numbers) | (has_text & np.isnan(numbers)),
            }
        )

    def read_matrix(self, names: Sequence[str], *, required: bool = False) -> NDArray[np.float64]:
        """Return the numeric columns `names` as a Fortran-ordered matrix."""
        matrix = np.empty((len(self), len(names)), order="F")
        self.fill_matrix(matrix, names, slice(None), required=required)
        return matrix

    def fill_matrix(
        self,
        matrix: NDArray[np.float64],
        names: Sequence[str],
        rows: NDArray[np.intp] | slice,
        *,
        required: bool = False,
    ) -> None:
        """Copy `rows` of the numeric columns `names` into the columns of `matrix`."""

        def fill_column(index: int) -> None:
            matrix[:, index] = self._parse_numbers(names[index], required, {})[rows]

        list(map_in_threads(fill_column, range(len(names))))

    def read_flags(
        self, name: str, *, required: bool = False, yes: Sequence[str] = (), no: Sequence[str] = ()
    ) -> pd.Series[bool]:
        """Return nullable booleans from yes/no, true/false, 1/0 and the words in `yes` and `no`."""
        vocabulary = {"yes": (*YES_NO["yes"], *yes), "no": (*YES_NO["no"], *no)}
        problem = "is neither yes nor no. Write 1 or 0, yes or no, or true or false"
        values = pc.equal(self._parse_categories(name, vocabulary, problem), "yes")
        return self._to_series(name, values, required)

    def read_categories(
        self, name: str, vocabulary: Vocabulary, *, required: bool = False
    ) -> pd.Series[str]:
        """Return keys of `vocabulary`. The aliases of the key "" are missing values."""
        problem = f"is not a known category. Use one of: {', '.join(filter(None, vocabulary))}"
        return self._to_series(name, self._parse_categories(name, vocabulary, problem), required)

    def read_dates(
        self, name: str, *, required: bool = False, short_years: bool = True
    ) -> pd.Series[pd.Timestamp]:
        """Return dates or NaT. Pass `short_years=False` for birth dates, which span a century."""
        text = self._cast_to_strings(name)
        try:
            dates = pc.if_else(pc.equal(text, ""), None, text).cast(pa.date32())
        except pa.ArrowInvalid:
            dates = self._parse_dates(name, short_years)
        return self._to_series(name, dates.cast(pa.timestamp("s")), required)

    def _parse_dates(self, name: str, short_years: bool) -> pa.Array:
        cells, indices = self._encode_cells(name)
        orders = {self.date_order} if self.date_order else infer_date_orders(cells)
        orders = orders or infer_date_orders(self._sample_cells(AMBIGUOUS_DATE))
        if len(orders) == 1:
            (self.date_order,) = orders

        def parse_cell(cell: str) -> object:
            is_missing = cell in UNKNOWN_MARKERS
            return None if is_missing else parse_date(cell, orders, short_years=short_years)

        return self._parse_cells(name, cells, indices, parse_cell, pa.date32())

    def _sample_cells(self, pattern: re.Pattern[str]) -> Iterator[str]:
        """Yield leading cells of the columns in which all of them match `pattern`.

        Only such a column is evidence of the table's conventions: free text is not.
        """
        columns = [column for column in self._batch.values.columns if column.type == pa.string()]
        row_count = max(_SAMPLE_CELL_COUNT // max(len(columns), 1), 1)
        for column in columns:
            cells = {normalize_text(cell or "") for cell in set(column[:row_count].to_pylist())}
            if all(map(pattern.fullmatch, cells - UNKNOWN_MARKERS)):
                yield from cells

    @cached_property
    def _table_decimal_marks(self) -> set[str]:
        return infer_decimal_marks(self._sample_cells(NUMBER))

    def _choose_decimal_marks(self, cells: list[str]) -> set[str]:
        """Return the marks proven by a column's `cells`, or else by the other numeric columns."""
        column_marks = infer_decimal_marks(cells)
        marks = column_marks or self._table_decimal_marks
        if "," not in marks or not any("." in cell for cell in set(cells) - UNKNOWN_MARKERS):
            return marks
        # Reading `12.345` as 12345 takes more evidence than a decimal comma in another cell.
        if self._batch.delimiter == ";" or any(map(POINT_AS_SEPARATOR.search, cells)):
            return marks
        return {".", ","} if column_marks or self._batch.delimiter else {"."}

    def _parse_categories(self, name: str, vocabulary: Vocabulary, problem: str) -> pa.Array:
        def to_key(word: str) -> str:
            if any(map(str.isalpha, word)):
                return normalize_column_name(word)
            # Punctuation is significant in a number: -1 is not 1.
            return word.replace(",", ".").removesuffix(".0").removesuffix(".00")

        categories = {
            to_key(normalize_text(word)): category or None
            for category, aliases in vocabulary.items()
            for word in (category, *aliases)
        }

        def parse_cell(cell: str) -> str | None:
            if to_key(cell) not in categories and cell not in UNKNOWN_MARKERS:
                raise CellError(problem)
            return categories.get(to_key(cell))

        return self._parse_cells(name, *self._encode_cells(name), parse_cell, pa.string())

    def _parse_numbers(
        self, name: str, required: bool, units: Mapping[str, float]
    ) -> NDArray[np.float64]:
        values = self._cast_to_floats(name)
        if values is None:
            cells, indices = self._encode_cells(name)
            marks = self._choose_decimal_marks(cells)

            def parse_cell(cell: str) -> float | None:
                return None if cell in UNKNOWN_MARKERS else parse_number(cell, marks, units)

            values = self._parse_cells(name, cells, indices, parse_cell, pa.float64())
        numbers: NDArray[np.float64] = values.to_numpy(zero_copy_only=False)
        if not np.isfinite(numbers).all():
            self.reject_rows(np.isinf(numbers), name, "is infinite. Write a finite number")
            self.reject_rows(np.isnan(numbers) & required, name, MISSING_VALUE_MESSAGE)
        return numbers if numbers.flags.writeable else numbers.copy()

    def _cast_to_floats(self, name: str) -> pa.ChunkedArray | None:
        """Return the column as floats, or None if Arrow's vectorized cast does not suffice."""
        column = self._get_column(name)
        if pa.types.is_floating(column.type) or pa.types.is_boolean(column.type):
            return column.cast(pa.float64())
        column = self._cast_to_strings(name)
        if "," in (marks := self._table_decimal_marks):
            if "." in marks or pc.any(pc.match_substring(column, ".")).as_py():
                return None
            column = pc.replace_substring(column, ",", ".")
        try:
            is_empty = pc.is_in(column, pa.array(["", "NA"]))
            return pc.if_else(is_empty, None, column).cast(pa.float64())
        except pa.ArrowInvalid:
            return None
