"""Tables as lists of dictionaries, in which any cell may be redacted."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

type Row = dict[str, Any]
type Rows = list[Row]
REDACTED = "[REDACTED]"


def filter_rows(rows: Iterable[Row], **values: Any) -> Rows:
    """Return the `rows` whose columns equal `values`. An absent column is null."""
    return [row for row in rows if all(row.get(name) == value for name, value in values.items())]


def find_row(rows: Iterable[Row], **values: Any) -> Row | None:
    """Return the first of `rows` whose columns equal `values`."""
    return next(iter(filter_rows(rows, **values)), None)


def group_rows(rows: Iterable[Row], *columns: str) -> dict[Any, Rows]:
    """Group `rows` in order of appearance. The key is a tuple if there are several `columns`."""
    groups: defaultdict[Any, Rows] = defaultdict(list)
    for row in rows:
        key = tuple(row.get(name) for name in columns)
        groups[key if len(key) > 1 else key[0]].append(row)
    return dict(groups)


def is_number(cell: Any) -> bool:
    """Return whether `cell` is a number, and so not null, NaN or redacted."""
    return isinstance(cell, int | float) and cell == cell


def redact_cells(row: Row, columns: Iterable[str]) -> Row:
    """Return `row` with the non-null cells of `columns` redacted."""
    return row | {name: REDACTED for name in columns if row.get(name) is not None}


def parse_subgroup(subgroup: str) -> dict[str, str]:
    """Return the conditions of `subgroup`: `{"sex": "female"}` for `sex=female`, none for `all`."""
    pairs = (part.partition("=") for part in subgroup.split(", "))
    return {name: value for name, equals, value in pairs if equals}
