"""A batch of table rows whose cells have not been parsed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crcrisk.errors import CrcriskError
from crcrisk.tables.header import MAX_HEADER_ROW, ColumnSelection, Header, Row, count_nonblank

CELLS_PER_BATCH = 1_000_000


@dataclass(frozen=True)
class RawBatch:
    values: pa.Table
    """Columns under the file's headers: strings, unless the format or a fast path typed them."""
    lines: NDArray[np.int64]
    """The 1-based position of each row in the file."""
    position_label: str = "line"
    has_known_header: bool = True
    """False if the header row might be a participant's record, which errors must not quote."""
    delimiter: str | None = None
    """None for a format with typed cells, such as xlsx or Parquet."""


def batch_rows(
    path: Path,
    rows: Iterable[tuple[int, Row]],
    header: Header,
    selection: ColumnSelection,
    delimiter: str | None,
) -> Iterator[RawBatch]:
    """Transpose `rows`, pairs of line number and cells, into at least one batch of columns."""
    column_count, indices = len(header.cells), selection.find_indices(header.cells)
    names = [header.cells[index] for index in indices]
    label = "line" if delimiter else "row"
    # Trailing delimiters in the header do not require further cells in each row.
    min_cell_count = max((i + 1 for i, name in enumerate(header.cells) if name.strip()), default=0)
    pending_rows: list[list[str]] = []
    lines: list[int] = []

    def build_batch() -> RawBatch:
        columns = zip(*pending_rows, strict=True) if pending_rows else [()] * len(names)
        values = pa.table([pa.array(column, pa.string()) for column in columns], names=names)
        return RawBatch(values, np.array(lines, np.int64), label, header.match_count > 0, delimiter)

    for line, row in rows:
        if len(row) != column_count:
            if not count_nonblank(row):
                continue
            if len(row) < min_cell_count or count_nonblank(row[column_count:]):
                if selection.required and not (header.match_count or selection.headerless):
                    raise CrcriskError(
                        f"{path} has no header with {', '.join(selection.required)} in its first "
                        f"{MAX_HEADER_ROW} lines. Name the columns, and remove notes above them."
                    )
                raise CrcriskError(
                    f"{path}, {label} {line}: the table has {column_count} columns, and this "
                    f"row {len(row)}. Give every row a cell for each column, quote values that "
                    "contain the delimiter, and remove notes below the table."
                )
            row = [*row, *[""] * (column_count - len(row))]
        if len(pending_rows) * len(names) >= CELLS_PER_BATCH:
            yield build_batch()
            pending_rows, lines = [], []
        pending_rows.append([row[index] for index in indices])
        lines.append(line)
    yield build_batch()


def create_no_table_error(path: Path) -> CrcriskError:
    return CrcriskError(f"{path} contains no table. It needs a header row, then a row per record.")
