"""Delimited UTF-8 text. Arrow parses large regular files, and the `csv` module all others."""

import csv
import io
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from crcrisk.errors import CrcriskError
from crcrisk.tables import limits
from crcrisk.tables.batch import RawBatch, batch_rows, create_no_table_error
from crcrisk.tables.header import (
    MAX_HEADER_ROW,
    ColumnSelection,
    Header,
    Row,
    find_header,
    normalize_column_name,
)
from crcrisk.tables.truncation import validate_final_line

if TYPE_CHECKING:
    from _csv import Reader

_DELIMITERS = "\t,;| "
_MIN_ARROW_BYTES = 1 << 20
_BLOCK_BYTES = 16 << 20
_HEAD_CHARACTERS = 200_000
"""The header search reads this many characters, and at least five lines."""


@dataclass(frozen=True)
class _Dialect:
    path: Path
    delimiter: str
    is_quoted: bool
    header: Header
    lines_before_data: int
    mean_line_length: float


def read_delimited(
    path: Path,
    selection: ColumnSelection,
    *,
    in_memory: bool,
    numeric_except: Collection[str] | None,
    machine_written: bool,
) -> Iterator[RawBatch]:
    """Yield batches of `path`. With `in_memory`, the size limits for a whole table apply."""
    dialect = _detect_dialect(path, selection)
    validate_final_line(path, dialect.delimiter, machine_written=machine_written)
    byte_count = _measure_text(dialect, selection) if in_memory else path.stat().st_size
    line_count = dialect.lines_before_data
    if byte_count > _MIN_ARROW_BYTES and dialect.delimiter != " ":
        # Arrow's errors quote the row. The `csv` module resumes, or reports the line number.
        with suppress(pa.ArrowInvalid):
            for batch in _read_with_arrow(dialect, selection, in_memory, numeric_except):
                line_count += len(batch.lines)
                yield batch
            return
    rows = _read_numbered_rows(dialect, line_count)
    yield from batch_rows(path, rows, dialect.header, selection, dialect.delimiter)


def _measure_text(dialect: _Dialect, selection: ColumnSelection) -> int:
    """Return the uncompressed size in bytes, or raise as soon as it exceeds the limits."""
    column_count = len(selection.find_indices(dialect.header.cells))
    total = 0
    with pa.input_stream(dialect.path) as stream:
        while step := (
            stream.size() - total if stream.seekable() else len(stream.read(_BLOCK_BYTES))
        ):
            total += step
            cell_count = total / dialect.mean_line_length * column_count
            selected_bytes = total * column_count / len(dialect.header.cells)
            limits.validate_size(dialect.path, cell_count, selected_bytes)
    return total


def _read_lines(path: Path) -> Iterator[str]:
    with io.TextIOWrapper(pa.input_stream(path), "utf-8-sig", newline="") as text:
        try:
            while line := text.readline(limits.MAX_LINE_CHARACTERS):
                if len(line) == limits.MAX_LINE_CHARACTERS:
                    raise CrcriskError(
                        f"{path} has a line of over {limits.MAX_LINE_CHARACTERS:,} characters, "
                        "which is the limit. Save it as a table with one row per line."
                    )
                yield line
        except UnicodeError:
            raise CrcriskError(
                f'{path} is not UTF-8 text. Save it with UTF-8 encoding ("CSV UTF-8" in Excel), '
                "or as xlsx or Parquet."
            ) from None


def _count_meta_lines(path: Path) -> int:
    """Count leading `##` lines, as in a VCF, except the last, which may be a header."""
    lines = takewhile(lambda line: line.startswith(("##", '"##')), _read_lines(path))
    return max(sum(1 for _ in lines) - 1, 0)


def _detect_dialect(path: Path, selection: ColumnSelection) -> _Dialect:
    head: list[str] = []
    meta_count = _count_meta_lines(path)
    for line in islice(_read_lines(path), meta_count, meta_count + MAX_HEADER_ROW):
        if "\0" in line:
            raise CrcriskError(f"{path} is not a table. Save it as UTF-8 CSV, xlsx or Parquet.")
        limits.validate_width(path, max(map(line.count, "\t,;|")) + 1)
        head.append(line)
        if len(head) >= 5 and sum(map(len, head)) > _HEAD_CHARACTERS:
            break
    candidates: list[_Dialect] = []
    for delimiter in _DELIMITERS:
        is_quoted = not (
            selection.unquoted_tabs and delimiter == "\t" and head and '"' not in head[0]
        )
        reader = _create_csv_reader(head, delimiter, is_quoted, strict=False)
        try:
            rows = [(row, reader.line_num) for row in reader]
        except csv.Error:
            continue  # Under the wrong delimiter, a wide line is one oversized cell.
        header = find_header([row for row, _ in rows], selection)
        # Prose contains spaces, so they delimit only if no other delimiter matches a column.
        has_match = any(candidate.header.match_count for candidate in candidates)
        if header and (delimiter != " " or (header.match_count > 1 and not has_match)):
            skipped = rows[header.rows_before_data - 1][1] if header.rows_before_data else 0
            length = float(np.mean([len(line) or 1 for line in head[skipped:] or head or [""]]))
            candidates.append(
                _Dialect(path, delimiter, is_quoted, header, meta_count + skipped, length)
            )
    if not candidates:
        raise create_no_table_error(path)
    return max(candidates, key=lambda candidate: candidate.header.score)


def _create_csv_reader(
    lines: Iterable[str], delimiter: str, is_quoted: bool, *, strict: bool
) -> Reader:
    quote = '"' if is_quoted else None
    return csv.reader(
        lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True, strict=strict
    )


def _read_numbered_rows(dialect: _Dialect, skipped_count: int) -> Iterator[tuple[int, Row]]:
    lines = islice(_read_lines(dialect.path), skipped_count, None)
    reader = _create_csv_reader(lines, dialect.delimiter, dialect.is_quoted, strict=True)
    line = skipped_count + 1
    try:
        for row in reader:
            yield line, row
            line = skipped_count + reader.line_num + 1
    except csv.Error:
        raise CrcriskError(
            f"{dialect.path}, line {line}: a quoted cell does not end at a delimiter, or a cell "
            f"has over {csv.field_size_limit():,} characters. Check the quotation marks."
        ) from None


def _read_with_arrow(
    dialect: _Dialect,
    selection: ColumnSelection,
    in_memory: bool,
    numeric_except: Collection[str] | None,
) -> Iterator[RawBatch]:
    """Raise ArrowInvalid at the first block in which a line is not one well-formed row."""
    header, path = dialect.header.cells, dialect.path
    types = {str(index): pa.string() for index in selection.find_indices(header)}
    names = [header[int(index)] for index in types]

    def build_options(column_types: dict[str, pa.DataType]) -> dict[str, object]:
        return {
            "read_options": pyarrow.csv.ReadOptions(
                skip_rows=dialect.lines_before_data,
                column_names=[str(index) for index in range(len(header))],
                block_size=_BLOCK_BYTES,
            ),
            "parse_options": pyarrow.csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char=dialect.is_quoted and '"',
                ignore_empty_lines=False,
            ),
            "convert_options": pyarrow.csv.ConvertOptions(
                column_types=column_types, include_columns=list(types), null_values=["", "NA"]
            ),
        }

    def read_whole_file() -> pa.Table:
        # In a semicolon-separated file `1.234` may mean 1234, so the text is needed.
        if numeric_except is not None and dialect.delimiter != ";":
            text_names = {"", *map(normalize_column_name, numeric_except)}
            numeric_types = {
                index: pa.float64()
                for index, name in zip(types, names, strict=True)
                if normalize_column_name(name) not in text_names
            }
            with suppress(pa.ArrowInvalid):  # Some cell is not a plain number.
                return pyarrow.csv.read_csv(path, **build_options(types | numeric_types))
        return pyarrow.csv.read_csv(path, **build_options(types))

    blocks = (
        [read_whole_file()] if in_memory else pyarrow.csv.open_csv(path, **build_options(types))
    )
    first_line = dialect.lines_before_data + 1
    for block in blocks:
        values = pa.table(block.columns, names=names)
        if any(map(_has_irregular_quoting, values.columns)):
            raise pa.ArrowInvalid
        lines = np.arange(first_line, first_line + len(values))
        yield RawBatch(values, lines, "line", dialect.header.match_count > 0, dialect.delimiter)
        first_line += len(values)


def _has_irregular_quoting(column: pa.ChunkedArray) -> bool:
    """Whether a cell spans lines, as after an unclosed quote, or has a quote after a space."""
    if column.type != pa.string():
        return False
    buffers = [chunk.buffers()[2].to_pybytes() for chunk in column.chunks if len(chunk)]
    if not any(b"\n" in data or b"\r" in data or b'"' in data for data in buffers):
        return False
    return bool(pc.any(pc.match_substring_regex(column, r'[\r\n]|^ +"')).as_py())
