"""Binding every query to empty tables, which finds errors before any long work starts."""

from collections.abc import Iterable, Mapping

import duckdb

from crcrisk.engine.execution.builder import Builder
from crcrisk.engine.graph.graph import UNIQUE_KEY, describe_origin
from crcrisk.engine.model.node import Node, Query
from crcrisk.engine.model.table import Table
from crcrisk.engine.sql import database
from crcrisk.engine.sql.sql_file import locate_directive
from crcrisk.errors import CrcriskError, suggest_name


def infer_schemas(builder: Builder) -> dict[str, dict[str, str]]:
    """Return the column types that are known before a build. Raise the first error found."""
    dry_run = DryRun(builder, builder.graph.nodes)
    for error in dry_run.errors.values():
        raise CrcriskError(error)
    builder.engine.require_supported(
        builder.graph.list_queries(builder.graph.nodes), dry_run.schemas
    )
    return dry_run.schemas


class DryRun:
    def __init__(self, builder: Builder, nodes: Iterable[Node]) -> None:
        """Bind `nodes`, which must be in topological order and include their dependencies."""
        self.schemas: dict[str, dict[str, str]] = {}
        self.errors: dict[str, str] = {}
        """The error message of each invalid node, by its name."""
        self._builder = builder
        self._views: set[str] = set()
        self._open_schemas: set[str] = set()
        """The tables that may have more columns than they declare."""
        with database.open_connection() as self._connection:
            for node in nodes:
                try:
                    self._bind_node(node)
                    self._bind_checks(node)
                except CrcriskError as error:
                    self.errors[node.name] = str(error)

    def _bind_node(self, node: Node) -> None:
        if error := self._builder.find_definition_error(node):
            raise CrcriskError(error)
        if record := self._builder.read_build_record(node):
            self.schemas |= record.columns
        elif node.query:
            if (types := self._bind_query(node.query)) is not None:
                self.schemas[node.name] = types
            if types is None or ("*" in node.query.canonical and self._has_open_input(node.query)):
                self._open_schemas.add(node.name)
        else:
            self._require_source_columns(node)
            for table in node.tables:
                if table.columns:
                    self.schemas[table.name] = {n: c.type for n, c in table.columns.items()}
                if table.other_columns:
                    self._open_schemas.add(table.name)
        if node.query and node.name not in self._open_schemas:
            _require_declared_columns(node.tables[0], self.schemas[node.name], node.query)

    def _bind_checks(self, node: Node) -> None:
        builder = self._builder
        for _, check in builder.graph.list_checks(node):
            key = builder.fingerprints.compute_check_fingerprint(check)
            if check.name != UNIQUE_KEY and builder.store.read_cache(key) is None:
                self._bind_query(check.query)

    def _bind_query(self, query: Query) -> dict[str, str] | None:
        """Return the column types of `query`, or None if they depend on unknown columns."""
        if any(name not in self.schemas for name in query.inputs):
            return None
        for name in set(query.inputs) - self._views:
            select = database.build_empty_select(self.schemas[name])
            database.create_view(self._connection, name, select)
            self._views.add(name)
        try:
            relation = self._connection.sql(query.text)
            names = [name.lower() for name in relation.columns]
        except duckdb.Error as error:
            if isinstance(error, duckdb.BinderException) and self._has_open_input(query):
                return None
            raise database.redact_error(error, query.origin, query) from None
        for name in names:
            if names.count(name) > 1:
                raise CrcriskError(f"{query.origin} has two columns named {name}. Rename one.")
        return dict(zip(relation.columns, map(str, relation.types), strict=True))

    def _require_source_columns(self, node: Node) -> None:
        for source in (source for sources in node.column_sources.values() for source in sources):
            schema, name, column = source.split(".", 2)
            table = f"{schema}.{name}"
            columns = self.schemas.get(table)
            if columns and column not in columns and table not in self._open_schemas:
                raise CrcriskError(
                    f"{describe_origin(node)} needs a column {column}, which {table} does not "
                    f"have. Check its name in crcrisk.toml.{suggest_name(column, columns)}"
                )

    def _has_open_input(self, query: Query) -> bool:
        return not self._open_schemas.isdisjoint(query.inputs)


def _require_declared_columns(table: Table, types: Mapping[str, str], query: Query) -> None:
    selected = {name.lower() for name in types}
    declared = {"key": table.key, "person_ids": table.person_id_columns, "columns": table.columns}
    for directive, names in declared.items():
        for name in names:
            if name.lower() not in selected:
                raise CrcriskError(
                    f"{locate_directive(query.text, query.origin, directive)}: the query must "
                    f"select a column {name}.{suggest_name(name, selected)}"
                )
