"""Settings as tables, so that SQL needs no templates and lineage includes them."""

import json
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, get_args

from pydantic import BaseModel

from crcrisk.engine.model.node import Node, python_node
from crcrisk.engine.model.table import Column, Table

_SQL_TYPES = {bool: "BOOLEAN", int: "INTEGER", float: "DOUBLE", date: "DATE", str: "VARCHAR"}
SETTING_COLUMNS = {
    "setting": Column("VARCHAR", "The setting's name in crcrisk.toml."),
    "value": Column("VARCHAR", "Its value, as JSON."),
}


def build_settings_node(table: Table, rows: Sequence[Mapping[str, Any]]) -> Node:
    """Return a node that writes the declared columns of `rows` to `table`."""
    declared_rows = [{name: row[name] for name in table.columns} for row in rows]
    return python_node(_write_rows, outputs=[table], parameters={"rows": declared_rows})


def derive_scalar_columns(section: type[BaseModel]) -> dict[str, Column]:
    """Return a column for each scalar field of `section`."""
    columns = {}
    for name, field in section.model_fields.items():
        annotation = field.annotation
        if type(None) in get_args(annotation):
            annotation = get_args(annotation)[0]
        if annotation in _SQL_TYPES:
            description = " ".join((field.description or "").split())
            columns[name] = Column(_SQL_TYPES[annotation], description)
    return columns


def build_list_node(name: str, description: str, column: str, values: Sequence[str]) -> Node:
    """Return a node whose table has one row for each distinct item of `values`."""
    table = Table(name, description, {column: Column("VARCHAR", description)}, (column,))
    return build_settings_node(table, [{column: value} for value in dict.fromkeys(values)])


def build_section_node(name: str, description: str, section: BaseModel) -> Node:
    """Return a node whose table has one name and value row for each field of `section`."""
    rows = [
        {"setting": setting, "value": json.dumps(value)}
        for setting, value in section.model_dump(mode="json").items()
    ]
    return build_settings_node(Table(name, description, SETTING_COLUMNS, ("setting",)), rows)


def _write_rows(_context: object, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return rows
