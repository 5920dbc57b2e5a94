"""Text normalization and missing-value markers, shared by the cell parsers."""

import unicodedata

NULL_MARKERS = frozenset(
    {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n", ".", "-", "?"}
)
"""Lower-case strings that denote an empty cell."""

UNKNOWN_MARKERS = NULL_MARKERS | {
    *("none", "missing", "unknown", "unk", "nk", "not known"),
    *("not recorded", "not stated", "not available", "not reported"),
    *("do not know", "don't know", "prefer not to answer"),
}
"""Also missing in a column of numbers, dates or categories, unless they name a category."""

MISSING_VALUE_MESSAGE = "is missing. Fill it in, or remove the row"

_DASHES = str.maketrans("\u2212\u2013\u2014\u2010", "----")


class CellError(Exception):
    """An invalid or ambiguous cell. The message continues "the value ..." and never quotes it."""


def normalize_text(cell: str) -> str:
    """Return `cell` in lower case, with ASCII digits and dashes, and single spaces."""
    return " ".join(unicodedata.normalize("NFKC", cell).translate(_DASHES).casefold().split())
