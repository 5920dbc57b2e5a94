"""Size limits for input tables, each checked before the memory is allocated."""

from pathlib import Path

from crcrisk.errors import CrcriskError

MAX_COLUMNS = 100_000
MAX_LINE_CHARACTERS = 16_000_000
MAX_CELLS = 200_000_000
"""Rows times selected columns, for a table that is read into memory."""
MAX_VALUE_BYTES = 2_000_000_000
"""The total size of those cells."""
MAX_WORKBOOK_BYTES = 500_000_000
"""The uncompressed size of a workbook."""


def validate_width(path: Path, column_count: int) -> None:
    if column_count > MAX_COLUMNS:
        raise CrcriskError(
            f"{path} has {column_count:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Export only the required columns, with one row per record."
        )


def validate_size(path: Path, cell_count: float, byte_count: float) -> None:
    if cell_count > MAX_CELLS or byte_count > MAX_VALUE_BYTES:
        raise CrcriskError(
            f"{path} is too large: the limit is {MAX_CELLS:,} cells and "
            f"{MAX_VALUE_BYTES / 1e9:g} GB of values. "
            "Remove unused columns, or split the rows between files."
        )
