"""Writing a release's database file. It does not need the graph, so an executor can do it."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crcrisk.engine.sql import database
from crcrisk.engine.sql.database import Connection
from crcrisk.engine.sql.quoting import quote_identifier, quote_literal, quote_table_name
from crcrisk.engine.storage.staging import flush_to_disk

type Extension = Callable[[Connection], None]
"""Creates the objects of a release other than tables and views, such as macros."""

# DuckDB 1.x clients cannot open DuckDB 2's default format.
_STORAGE_VERSION = "v1.0.0"
_READ_ONLY, _WRITABLE = 0o444, 0o644
_MEMORY_LIMIT = "600MB"


@dataclass(frozen=True)
class Relation:
    name: str
    select: str
    description: str
    column_descriptions: Mapping[str, str]
    is_view: bool = False
    extra_rows: Sequence[Mapping[str, Any]] = ()


def write_database(path: Path, relations: Sequence[Relation], extend: Extension) -> None:
    with open_for_writing(path) as connection:
        for relation in relations:
            create_relation(connection, relation)
        extend(connection)


def append_rows(path: Path, table: str, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert `rows` into `table` of the staged database at `path`."""
    path.chmod(_WRITABLE)
    with open_for_writing(path) as connection:
        _insert_rows(connection, table, rows)


def copy_with_views(source: Path, path: Path, selects: Mapping[str, str]) -> None:
    """Copy the database `source` to `path`, and redefine the views named in `selects`."""
    shutil.copyfile(source, path)
    with open_for_writing(path) as connection:
        for name, select in selects.items():
            comments = read_comments(connection, "release", name)
            create_relation(connection, Relation(name, select, *comments, is_view=True))


@contextmanager
def open_for_writing(path: Path) -> Iterator[Connection]:
    """Yield a transaction on the database at `path`, which is made read-only afterwards."""
    options = {"temp_directory": f"{path}.spill", "memory_limit": _MEMORY_LIMIT}
    with database.open_connection(None, False, **options) as connection:
        connection.execute(
            f"attach {quote_literal(path)} as release (storage_version '{_STORAGE_VERSION}')"
        )
        connection.execute("use release; begin")
        yield connection
        # Closing would checkpoint too, but would not report a full disk.
        connection.execute("commit; checkpoint release")
    path.chmod(_READ_ONLY)
    flush_to_disk(path.parent)


def create_relation(connection: Connection, relation: Relation) -> None:
    name, kind = quote_table_name(relation.name), "view" if relation.is_view else "table"
    if relation.is_view:
        database.create_view(connection, relation.name, relation.select)
    else:
        database.create_parent_schema(connection, relation.name)
        connection.execute(f"create table {name} as {relation.select}")
    _insert_rows(connection, relation.name, relation.extra_rows)
    comments = [f"comment on {kind} {name} is {quote_literal(relation.description)}"] + [
        f"comment on column {name}.{quote_identifier(column)} is {quote_literal(description)}"
        for column, description in relation.column_descriptions.items()
    ]
    connection.execute("; ".join(comments))


def read_comments(connection: Connection, catalog: str, name: str) -> tuple[str, dict[str, str]]:
    """Return the comment on the table or view `name` in `catalog`, and those on its columns."""
    where = "where database_name = $1 and schema_name || '.' || {} = $2"
    description = connection.execute(
        f"select comment from duckdb_tables() {where.format('table_name')} union all "
        f"select comment from duckdb_views() {where.format('view_name')}",
        [catalog, name],
    ).fetchall()[0][0]
    columns = f"select column_name, comment from duckdb_columns() {where.format('table_name')}"
    return description, dict(connection.execute(columns, [catalog, name]).fetchall())


def _insert_rows(connection: Connection, table: str, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        import pyarrow as pa

        connection.register("extra_rows", pa.Table.from_pylist(rows))
        connection.execute(f"insert into {quote_table_name(table)} by name from extra_rows")
