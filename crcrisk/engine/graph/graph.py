"""Nodes in topological order, with the checks that run after each."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatchcase
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from crcrisk.engine.model.node import Check, Node, Query
from crcrisk.engine.model.table import Table
from crcrisk.engine.sql.quoting import quote_identifier, quote_table_name
from crcrisk.engine.sql.sql_file import build_sql_node, locate_directive
from crcrisk.errors import CrcriskError, suggest_name

UNIQUE_KEY = "unique_key"


class Graph:
    def __init__(self, nodes: Iterable[Node], checks: Iterable[Check] = ()) -> None:
        """A later item of `nodes` replaces an earlier one with the same name.

        A node or check that reads an unknown table becomes a node with an `error`, so that the
        rest of the graph remains usable.
        """
        nodes_by_name = {node.name: node for node in nodes}
        self.tables: dict[str, Table] = {}
        self.producer: dict[str, Node] = {}
        for node in nodes_by_name.values():
            self._register_tables(node)
        valid_checks = []
        for check in checks:
            if check.query.inputs and self.tables.keys() >= set(check.query.inputs):
                valid_checks.append(check)
            elif not check.query.inputs:
                raise CrcriskError(f"{check.query.origin} reads no table, so it checks nothing.")
            else:
                node = build_sql_node(Table(f"checks.{check.name}", ""), check.query)
                self._register_tables(nodes_by_name.setdefault(node.name, node))
        for name, node in nodes_by_name.items():
            nodes_by_name[name] = node = self._validate_inputs(node)
            self.producer |= {table.name: node for table in node.tables}
        self.nodes = self._sort_nodes(nodes_by_name)
        self.checks: dict[str, list[Check]] = defaultdict(list)
        for table in self.tables.values():
            if table.key:
                self.checks[table.name].append(self._build_key_check(table))
        positions = {table.name: i for i, node in enumerate(self.nodes) for table in node.tables}
        for check in valid_checks:
            self.checks[max(check.query.inputs, key=positions.__getitem__)].append(check)

    def get_table(self, name: str) -> Table:
        if name not in self.tables:
            raise CrcriskError(f"There is no table {name}.{self._suggest_table(name)}")
        return self.tables[name]

    def list_checks(self, node: Node) -> list[tuple[str, Check]]:
        """Return the checks that run after `node`, each with the name of its table."""
        return [(t.name, check) for t in node.tables for check in self.checks.get(t.name, ())]

    def list_queries(self, nodes: Iterable[Node]) -> list[Query]:
        """Return the queries of `nodes` and of their checks."""
        return [
            query
            for node in nodes
            for query in (node.query, *(check.query for _, check in self.list_checks(node)))
            if query
        ]

    def list_dependencies(self, node: Node) -> set[str]:
        """Return the names of the other nodes whose tables `node` or its checks read."""
        checked = [name for _, check in self.list_checks(node) for name in check.query.inputs]
        return {self.producer[name].name for name in (*node.inputs, *checked)} - {node.name}

    def list_upstream_nodes(self, tables: Iterable[str]) -> list[Node]:
        """Return the producers of `tables` and all their dependencies, in topological order."""
        required = {self.producer[self.get_table(name).name].name for name in tables}
        for node in reversed(self.nodes):
            if node.name in required:
                required |= self.list_dependencies(node)
        return [node for node in self.nodes if node.name in required]

    def select_tables(self, selectors: Iterable[str]) -> list[str]:
        """Expand `selectors`: each is a table name or a `*` pattern, with `+` for descendants."""
        selected: set[str] = set()
        for selector in selectors:
            pattern = selector.removesuffix("+").lower()
            if "*" not in pattern:
                matches = {self.get_table(pattern).name}
            elif not (matches := {name for name in self.tables if fnmatchcase(name, pattern)}):
                schemas = {f"{name.split('.')[0]}.*" for name in self.tables}
                raise CrcriskError(f"No table matches {pattern}.{suggest_name(pattern, schemas)}")
            for node in self.nodes if selector.endswith("+") else ():
                if not matches.isdisjoint(node.inputs):
                    matches.update(table.name for table in node.tables)
            selected |= matches
        return [table.name for n in self.nodes for table in n.tables if table.name in selected]

    def _register_tables(self, node: Node) -> None:
        for table in node.tables:
            if table.name in self.tables:
                raise CrcriskError(
                    f"{describe_origin(node)} can't replace {table.name}, which "
                    f"{describe_origin(self.producer[table.name])} writes together with other "
                    "tables. Give it another name."
                )
            self.tables[table.name] = table
            self.producer[table.name] = node

    def _suggest_table(self, name: str) -> str:
        in_other_schemas = [table for table in self.tables if table.endswith(f".{name}")]
        if in_other_schemas:
            return f" Did you mean '{in_other_schemas[0]}'?"
        return suggest_name(name, self.tables)

    def _validate_inputs(self, node: Node) -> Node:
        for name in node.inputs:
            if name not in self.tables:
                error = f"{_locate_input(node, name)}: there is no table {name}."
                inputs = tuple(each for each in node.inputs if each in self.tables)
                return replace(node, inputs=inputs, error=error + self._suggest_table(name))
        return node

    def _sort_nodes(self, nodes_by_name: dict[str, Node]) -> list[Node]:
        dependencies = {
            node.name: [self.producer[name].name for name in node.inputs]
            for node in nodes_by_name.values()
        }
        try:
            return [nodes_by_name[name] for name in TopologicalSorter(dependencies).static_order()]
        except CycleError as error:
            cycle = [nodes_by_name[name] for name in reversed(error.args[1])]
        edges = [
            f"{_locate_input(node, source.name)}: reads {source.name}"
            for node, source in pairwise(cycle)
        ]
        raise CrcriskError(
            "These tables form a cycle, so none can be built first:\n  " + "\n  ".join(edges)
        )

    def _build_key_check(self, table: Table) -> Check:
        columns = ", ".join(map(quote_identifier, table.key))
        name = quote_table_name(table.name)
        text = f"select {columns} from {name} group by {columns} having count(*) > 1"
        node = self.producer[table.name]
        header = node.query.text if node.query else ""
        origin = locate_directive(header, describe_origin(node), "key")
        query = Query(text, text, (table.name,), origin)
        return Check(UNIQUE_KEY, f"No two rows may share {', '.join(table.key)}.", query)


def describe_origin(node: Node) -> str:
    """Return the name of `node` in messages: its SQL file, if it has one."""
    return node.query.origin if node.query else f"the node {node.name}"


def _locate_input(node: Node, table: str) -> str:
    line = f", line {node.query.find_line_number(table)}" if node.query else ""
    return describe_origin(node) + line
