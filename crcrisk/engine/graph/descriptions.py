"""Column descriptions. An undescribed column inherits that of an input column with its name."""

from crcrisk.engine.graph.graph import Graph, describe_origin
from crcrisk.engine.model.node import UNDESCRIBED
from crcrisk.engine.sql.database import Schemas

__all__ = ["UNDESCRIBED", "resolve_column_descriptions"]


def resolve_column_descriptions(graph: Graph, schemas: Schemas) -> dict[str, dict[str, str]]:
    """Return descriptions by table and column, for the columns in `schemas` or else declared."""
    descriptions: dict[str, dict[str, str]] = {}
    for node in graph.nodes:
        inherited = {
            column: description
            for name in reversed(node.inputs)
            for column, description in descriptions[name].items()
            if not description.startswith(UNDESCRIBED)
        }
        for table in node.tables:
            declared = {name: column.description for name, column in table.columns.items()}
            default = table.other_columns or f"{UNDESCRIBED} {describe_origin(node)}."
            descriptions[table.name] = {
                column: declared.get(column) or inherited.get(column, default)
                for column in schemas.get(table.name, table.columns)
            }
    return descriptions
