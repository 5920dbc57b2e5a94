"""Print a query's result to standard output."""

import csv
import json
import sys
from decimal import Decimal
from itertools import islice

from duckdb import DuckDBPyRelation

from crcrisk import display
from crcrisk.api.query import escape_formulas
from crcrisk.errors import CrcriskError

_MAX_TABLE_ROWS = 200
_EXPLAIN_COLUMNS = ["explain_key", "explain_value"]


def print_table(relation: DuckDBPyRelation) -> None:
    if relation.columns == _EXPLAIN_COLUMNS:
        print(*(plan for _, plan in relation.fetchall()), sep="\n")
        return
    rows = list(islice(relation.iter_rows(), _MAX_TABLE_ROWS + 1))
    align = "".join(
        ">" if any(isinstance(row[index], int | float | Decimal) for row in rows) else "<"
        for index in range(len(relation.columns))
    )
    cells = [map(_format_cell, row) for row in rows[:_MAX_TABLE_ROWS]]
    display.print_table(relation.columns, cells, align)
    if len(rows) > _MAX_TABLE_ROWS:
        print(f"  ... only the first {_MAX_TABLE_ROWS} rows are shown. Use --out or --format csv.")


def print_csv(relation: DuckDBPyRelation) -> None:
    relation = escape_formulas(relation)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(relation.columns)
    writer.writerows(relation.iter_rows())


def print_text(relation: DuckDBPyRelation) -> None:
    for row in relation.iter_rows():
        print(*("" if cell is None else str(cell).rstrip("\n") for cell in row), sep="\t")


def print_json(relation: DuckDBPyRelation) -> None:
    columns = relation.columns
    if len(set(columns)) < len(columns):
        raise CrcriskError("--format json needs unique column names. Rename duplicates with AS.")
    print("[", end="")
    for index, row in enumerate(relation.iter_rows()):
        record = display.convert_to_json_value(dict(zip(columns, row, strict=True)))
        print(",\n " if index else "", json.dumps(record), sep="", end="")
    print("]")


def _format_cell(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.6g}"
    return "NULL" if cell is None else str(cell)
