"""The declaration of a node's output table."""

from collections.abc import Mapping
from dataclasses import dataclass, field

PERSON_ID_COLUMN = "person_id"


@dataclass(frozen=True)
class Column:
    """A declared column of a `Table`."""

    type: str
    """A DuckDB type, such as VARCHAR, DOUBLE, BIGINT, INTEGER, BOOLEAN or DATE."""
    description: str


@dataclass(frozen=True)
class Table:
    """The name, schema and properties of a table that a node writes."""

    name: str
    """`schema.table`."""
    description: str
    columns: Mapping[str, Column] = field(default_factory=dict)
    key: tuple[str, ...] = ()
    """Columns whose combined values must be unique."""
    other_columns: str | None = None
    """The description of undeclared columns, if the data may have any."""
    aggregate: bool = False
    """True if no row describes one person, so that the table may be exported."""
    bulk: bool = False
    """True if a release holds the table as a view on the store, because of its size."""
    internal: bool = False
    """True for an intermediate table, which a release omits."""
    view: bool = False
    """True if the table is not stored, and its query runs on each read."""
    person_id_columns: tuple[str, ...] = ()
    """Columns other than `person_id` that hold a person's id. `purge` deletes rows by them."""
