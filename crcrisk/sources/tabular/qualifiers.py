"""Columns that negate a row. Ignoring one would load a record that its source disowns."""

from collections.abc import Sequence

from crcrisk.tables.header import normalize_column_name
from crcrisk.tables.input_table import YES_NO, InputTable

_NEGATING_FLAGS = (
    *("exclude", "excluded", "delete", "deleted", "invalid", "duplicate", "entered_in_error"),
    *("cancelled", "canceled", "negated", "ruled_out", "withdrawn", "consent_withdrawn", "opt_out"),
)
_AFFIRMING_FLAGS = ("include", "included", "valid", "consent", "consented")
_STATUS_COLUMNS = ("status", "record_status", "verification_status", "certainty", "context")
_NEGATING_STATUSES = (
    *_NEGATING_FLAGS,
    *("refuted", "not done", "did not attend", "dna", "suspected", "family history"),
)


def list_qualifier_columns(extra_flags: Sequence[str] = ()) -> list[str]:
    """Return the names of the columns that `reject_negated_rows` inspects."""
    flags = (*_NEGATING_FLAGS, *extra_flags, *_AFFIRMING_FLAGS)
    return [*flags, *(f"is_{flag}" for flag in flags), *_STATUS_COLUMNS]


def reject_negated_rows(table: InputTable, extra_flags: Sequence[str] = ()) -> None:
    """Raise if a column marks a row as not a valid record. `extra_flags` also negate when true."""
    for name in filter(table.__contains__, list_qualifier_columns(extra_flags)):
        if name in _STATUS_COLUMNS:
            negating_values: Sequence[str] = _NEGATING_STATUSES
        elif name.removeprefix("is_") in _AFFIRMING_FLAGS:
            negating_values = ("no", *YES_NO["no"], "0.0")
        else:
            negating_values = ("yes", *YES_NO["yes"], "1.0", "x", name)
        keys = set(map(normalize_column_name, negating_values))
        cells = table.read_text(name)
        matches = [cell for cell in cells.dropna().unique() if normalize_column_name(cell) in keys]
        table.reject_rows(
            cells.isin(matches),
            name,
            "indicates that the row must not be loaded as a record. Remove such rows, or rename "
            "the column if it means something else",
        )
