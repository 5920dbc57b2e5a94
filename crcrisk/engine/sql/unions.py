"""Nodes that concatenate any number of tables with the same columns."""

from collections.abc import Sequence

from crcrisk.engine.model.node import Node, python_node
from crcrisk.engine.model.table import Table
from crcrisk.engine.sql.quoting import quote_identifier
from crcrisk.engine.sql.sql_file import build_generated_node


def build_union_node(table: Table, parts: Sequence[str]) -> Node:
    if not parts:
        return build_empty_node(table)
    columns = ", ".join(map(quote_identifier, table.columns))
    selects = [f"select {columns} from {part}" for part in parts]
    return build_generated_node(table, "\nunion all\n".join(selects))


def build_empty_node(table: Table) -> Node:
    return python_node(_write_nothing, outputs=[table])


def _write_nothing(_context: object) -> None:
    """An output that is not written is stored with its declared columns and no rows."""
