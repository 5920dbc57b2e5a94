"""The writer of output tables: atomic, lossless, and safe to open in a spreadsheet."""

import csv
import io
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from crcrisk.errors import CrcriskError
from crcrisk.tables.formulas import FORMULA, FORMULA_START, SIGNED_NUMBER, escape_formula

if TYPE_CHECKING:
    import pandas as pd

DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}


def validate_output_path(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Raise if `path` has an unknown suffix, is a directory, or is one of `inputs`."""
    if _get_format_suffix(path) not in DELIMITERS and path.suffix.lower() != ".parquet":
        raise CrcriskError(f"Cannot infer the format of {path}. End it in .tsv, .csv or .parquet.")
    if path.is_dir():
        raise CrcriskError(f"{path} is a directory. Give the name of a file to write.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise CrcriskError(f"{path} is also an input. Write the result under another name.")


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `path` if the block succeeds."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        # Preserve the permissions of an existing file.
        temporary.touch(path.stat().st_mode & 0o777 | 0o200 if path.exists() else 0o666)
        yield temporary
        temporary.replace(path)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise CrcriskError(f"Cannot write {path}: {reason}.") from None
    finally:
        temporary.unlink(missing_ok=True)


def write_table(
    frame: pd.DataFrame | pa.Table, path: Path | str, *, inputs: Iterable[Path] = ()
) -> None:
    """Write `frame` as TSV, CSV (optionally .gz) or Parquet, by suffix, never over `inputs`."""
    path = Path(path)
    validate_output_path(path, inputs)
    if isinstance(frame, pa.Table):
        table = frame
    else:
        columns = [pa.array(column, from_pandas=True) for _, column in frame.items()]
        table = pa.table(columns, names=[str(name) for name in frame.columns])
    table = pa.table(list(map(_cast_midnights_to_dates, table.columns)), table.column_names)
    with replace_atomically(path) as temporary:
        if path.suffix.lower() == ".parquet":
            from pyarrow import parquet

            parquet.write_table(table, temporary)
        else:
            compression = "gzip" if path.suffix.lower() == ".gz" else None
            with pa.output_stream(temporary, compression) as stream:
                _write_text(table, stream, DELIMITERS[_get_format_suffix(path)])


def _get_format_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _cast_midnights_to_dates(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_timestamp(column.type) and column.type.tz is None:
        dates = column.cast(pa.date32())
        if dates.cast(column.type).equals(column):
            return dates
    return column


def _has_text(column: pa.ChunkedArray) -> bool:
    is_string = column.type in (pa.string(), pa.large_string())
    return len(column) > 0 and (is_string or pa.types.is_dictionary(column.type))


def _escape_formulas(chunk: pa.Array) -> pa.Array:
    """Vectorized `escape_formula`."""
    if isinstance(chunk, pa.DictionaryArray):
        return pa.DictionaryArray.from_arrays(chunk.indices, _escape_formulas(chunk.dictionary))
    text = chunk.cast(pa.string())
    # Testing the distinct first characters is much faster than matching every cell.
    initials = pc.utf8_slice_codeunits(text, 0, 1).dictionary_encode()
    may_match = pc.match_substring_regex(initials.dictionary, FORMULA_START).take(initials.indices)
    if not len(cells := text.filter(may_match)):
        return text
    is_formula = pc.and_not(
        pc.match_substring_regex(cells, FORMULA), pc.match_substring_regex(cells, SIGNED_NUMBER)
    )
    escaped = pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)
    return pc.replace_with_mask(text, may_match, escaped) if is_formula.true_count else text


def _contains_any(chunk: pa.Array, characters: str) -> bool:
    text = chunk.dictionary if isinstance(chunk, pa.DictionaryArray) else chunk
    data = pa.concat_arrays([text]).buffers()[2].to_pybytes()
    return any(byte in data for byte in characters.encode())


def _write_text(table: pa.Table, stream: pa.NativeFile, delimiter: str) -> None:
    header = io.StringIO()
    names = list(map(escape_formula, table.column_names))
    csv.writer(header, delimiter=delimiter, lineterminator="\n").writerow(names)
    stream.write(header.getvalue().encode())
    columns = [
        pa.chunked_array(list(map(_escape_formulas, column.chunks)))
        if _has_text(column)
        else column
        for column in table.columns
    ]
    text_chunks = (chunk for column in columns if _has_text(column) for chunk in column.chunks)
    # Arrow quotes either all text or none.
    needs_quotes = any(_contains_any(chunk, f'"\r\n{delimiter}') for chunk in text_chunks)
    options = pyarrow.csv.WriteOptions(
        include_header=False,
        delimiter=delimiter,
        quoting_style="needed" if needs_quotes else "none",
    )
    pyarrow.csv.write_csv(pa.table(columns, names=names), stream, options)
