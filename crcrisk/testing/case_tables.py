"""Substitute a case's input rows for a node, and compare its expected rows with a query's."""

import re
from collections import Counter
from collections.abc import Container, Mapping
from dataclasses import replace

import duckdb
import pyarrow as pa

from crcrisk.engine.execution.context import NodeContext
from crcrisk.engine.model.node import Node, python_node
from crcrisk.engine.model.table import Column
from crcrisk.engine.sql.database import Connection, Schemas, get_column_types
from crcrisk.engine.sql.quoting import quote_identifier
from crcrisk.errors import CrcriskError, suggest_name
from crcrisk.sources import vocabulary
from crcrisk.sources.codelists.codes import SYSTEMS
from crcrisk.sources.schema import EVENTS, EXTRA_COLUMNS, PEOPLE, POLYPS
from crcrisk.tables.input_table import Vocabulary
from crcrisk.testing.case_file import Case, TextTable

_COMPARED_DECIMALS = 6
_PATTERN_BY_TYPE = {
    "BOOLEAN": r"true|false",
    "DOUBLE": r"-?(\d+\.?\d*|\.\d+)",
    "DATE": r"\d{4}-\d\d-\d\d",
}
_CATEGORIES: dict[str, dict[str, Vocabulary]] = {
    PEOPLE.name: vocabulary.PEOPLE_CATEGORIES,
    EVENTS.name: {"source": vocabulary.EVENT_SOURCES, "system": SYSTEMS},
    POLYPS.name: {
        "site": vocabulary.SITES,
        "histology": vocabulary.HISTOLOGIES,
        "dysplasia": vocabulary.DYSPLASIAS,
    },
}


def build_stub_node(connection: Connection, node: Node, case: Case, schemas: Schemas) -> Node:
    """Return a replacement for `node` that writes the rows in `case.given`.

    `schemas` has the column types of tables that a query defines.
    """
    tables, rows = [], {}
    for table in node.tables:
        types = dict(schemas.get(table.name) or {n: c.type for n, c in table.columns.items()})
        text = case.given.get(table.name)
        if text:
            is_untyped = node.query and table.name not in schemas
            if is_untyped or table.other_columns or table.name == PEOPLE.name:
                types = {name: dtype for name, dtype in types.items() if dtype}
                types |= _infer_types(text, types)
            origin = f"{case.origin}, {table.name}"
            _validate_categories(table.name, text, origin)
            rows[table.name] = _cast_cells(connection, text, types, origin).to_pylist()
        elif table.name == EXTRA_COLUMNS.name and PEOPLE.name in rows:
            types |= _infer_types(case.given[PEOPLE.name], PEOPLE.columns)
            rows[table.name] = [{n: row.get(n) for n in types} for row in rows[PEOPLE.name]]
        types = types or {"person_id": "VARCHAR"}  # An empty table still needs a column.
        columns = {name: Column(dtype, "") for name, dtype in types.items()}
        tables.append(replace(table, columns=columns, view=False, other_columns=None))
    return python_node(write_rows, name=node.name, outputs=tables, parameters={"rows": rows})


def write_rows(context: NodeContext, rows: Mapping[str, list[dict[str, object]]]) -> None:
    """Write `rows`, keyed by table name."""
    for table, table_rows in rows.items():
        context.write_table(table, table_rows)


def compare_rows(connection: Connection, select: str, table: TextTable, origin: str) -> list[str]:
    """Return a header and the rows that only `table` or only `select` has, or [] if they agree."""
    expected = _format_rows(
        _cast_cells(connection, table, get_column_types(connection, select), origin)
    )
    columns = ", ".join(map(quote_identifier, table.columns))
    actual = _format_rows(connection.sql(select).select(columns).to_arrow_table())
    differences = [("expected", row) for row in (expected - actual).elements()]
    differences += [("actual", row) for row in (actual - expected).elements()]
    differences.sort(key=lambda difference: difference[1].split(" | ")[0])
    header = [("", " | ".join(table.columns))] if differences else []
    return [f"  {side:8}  {row}" for side, row in header + differences]


def _infer_types(table: TextTable, declared_columns: Container[str]) -> dict[str, str]:
    """Infer the type of each column of `table` that is not in `declared_columns`."""
    types = {}
    for name in table.columns:
        if name not in declared_columns:
            matches = (
                dtype
                for dtype, pattern in _PATTERN_BY_TYPE.items()
                if all(re.fullmatch(pattern, cell) for cell in table.list_values(name))
            )
            types[name] = "VARCHAR" if name == "person_id" else next(matches, "VARCHAR")
    return types


def _validate_categories(table_name: str, table: TextTable, origin: str) -> None:
    """Reject values that no loader writes, such as `F` for `female`."""
    for name, categories in _CATEGORIES.get(table_name, {}).items():
        if invalid := [cell for cell in table.list_values(name) if cell not in categories]:
            raise CrcriskError(
                f"{origin}: {name} must be one of {', '.join(filter(None, categories))}, "
                f"got '{invalid[0]}'."
            )


def _cast_cells(
    connection: Connection, table: TextTable, types: Mapping[str, str], origin: str
) -> pa.Table:
    types = {name.lower(): dtype for name, dtype in types.items()}
    for name in table.columns:
        if name not in types:
            raise CrcriskError(f"{origin}: there is no column {name}.{suggest_name(name, types)}")
        # DuckDB would round a fraction, so that an expected 2.4 would equal an actual 2.
        fractions = [cell for cell in table.list_values(name) if re.search(r"\.\d*[1-9]", cell)]
        if fractions and types[name].endswith(("INT", "INTEGER")):
            raise CrcriskError(f"{origin}: {name} is an integer column, got '{fractions[0]}'.")
    arrays = [
        pa.array([row[index] for row in table.rows], pa.string())
        for index in range(len(table.columns))
    ]
    casts = ", ".join(
        f"cast({quote_identifier(name)} as {types[name]}) as {quote_identifier(name)}"
        for name in table.columns
    )
    try:
        return connection.from_arrow(pa.table(arrays, table.columns)).select(casts).to_arrow_table()
    except duckdb.ConversionException as error:
        # The rows are synthetic, so DuckDB's message needs no redaction.
        raise CrcriskError(f"{origin}: {str(error).splitlines()[0]}") from None


def _format_rows(table: pa.Table) -> Counter[str]:
    return Counter(" | ".join(map(_format_cell, row.values())) for row in table.to_pylist())


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return str(round(value, _COMPARED_DECIMALS) + 0.0)  # Adding 0.0 turns -0.0 into 0.0.
    return "" if value is None else str(value)
