"""Determine which code lists a table or column depends on.

A row of `codelists.codes` carries its list's name in `phenotype`. That column is followed through
subqueries and tables until a predicate restricts it to literals or to the values of a settings
table. Where no restriction can be proved, every list is reported.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from graphlib import TopologicalSorter
from typing import Any

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.lineage import lineage
from sqlglot.optimizer.eliminate_ctes import eliminate_ctes
from sqlglot.optimizer.eliminate_joins import eliminate_joins
from sqlglot.optimizer.pushdown_projections import pushdown_projections
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import Scope, traverse_scope

from crcrisk.engine.sql.parsing import build_sqlglot_schema, parse_select

CODES_TABLE = "codelists.codes"
ALL_COLUMNS = "*"
# These clauses select rows by comparing them with other rows, before an outer predicate applies.
_ROW_SELECTING_CLAUSES = ("limit", "offset", "qualify", "sample")


class CodeListResolver:
    """The code lists behind one column of a release, or behind all columns of one table."""

    def __init__(
        self,
        builds: Mapping[str, Mapping[str, Any]],
        columns: Mapping[str, Iterable[str]],
        list_names: Set[str],
        read_setting: Callable[[str, str], set[str]],
    ) -> None:
        """`builds` (rows of `meta.builds`, plus `has_key`) and `columns` are keyed by table name.

        `read_setting(table, column)` returns the values of a column of a settings table.
        """
        self._builds, self._list_names, self._read_setting = builds, set(list_names), read_setting
        self._schemas = {
            table: dict.fromkeys([*columns[table]] or ["_"], "VARCHAR") for table in builds
        }
        self._inputs = {
            table: list(filter(None, build["inputs"].split(", ")))
            for table, build in builds.items()
        }
        self._consumers: dict[str | Scope, list[tuple[Scope, str] | None]] = defaultdict(list)
        """By table name or scope, each (scope, alias) that reads it; None if not analysable."""
        self._table_by_scope: dict[Scope, str] = {}

    def find_lists(self, table: str, column: str) -> list[str]:
        """Return every list that can change `column` of `table`, or which rows the table has."""
        descendants = [CODES_TABLE]
        for name in TopologicalSorter(self._inputs).static_order():
            if any(source in descendants for source in self._inputs[name]):
                descendants.append(name)
        required: dict[str, set[str]] = defaultdict(set, {table: {column}})
        self._consumers[table].append(None)
        for name in reversed(descendants):
            if name in required:
                self._register_reads(name, required)
        return sorted(self._trace_consumers(CODES_TABLE, "phenotype"))

    def find_named_lists(self, table: str, column: str) -> list[str]:
        """Return the lists that the SQL of `column` itself selects by name."""
        query = self._builds[table]["query"] or ""
        if column == ALL_COLUMNS or not any(f"'{name}'" in query for name in self._list_names):
            return []
        predicates: list[exp.Expr] = []
        with suppress(SqlglotError):
            tree = self._qualify_query(table)
            for step in lineage(column, tree, {}, dialect="duckdb", trim_selects=False).walk():
                if isinstance(step.expression, exp.Table):
                    predicates += _list_predicates(step.expression)
                elif not isinstance(step.expression, exp.Query):
                    predicates += step.expression.find_all(exp.EQ, exp.In)
        return sorted(
            operand.name
            for operand in {operand for term in predicates for operand in term.iter_expressions()}
            if operand.is_string and operand.name in self._list_names
        )

    def _qualify_query(self, table: str) -> exp.Expr:
        schema = build_sqlglot_schema({name: self._schemas[name] for name in self._inputs[table]})
        tree = parse_select(self._builds[table]["query"], table)
        return qualify(tree, dialect="duckdb", schema=schema, identify=False)

    def _register_reads(self, table: str, required: dict[str, set[str]]) -> None:
        """Record what the `required` columns of `table` read, and extend `required` with it."""
        scopes: Sequence[Scope] = []
        if self._builds[table]["query"]:
            with suppress(SqlglotError):
                query, has_key = self._qualify_query(table), self._builds[table]["has_key"]
                scopes = traverse_scope(_prune_query(query, required[table], has_key))
        if not scopes:
            for name in self._inputs[table]:
                required[name].add(ALL_COLUMNS)
                self._consumers[name].append(None)
            return
        self._table_by_scope[scopes[-1]] = table
        for scope in scopes:
            for alias, (_, source) in scope.selected_sources.items():
                key = source if isinstance(source, Scope) else exp.table_name(source).lower()
                self._consumers[key].append((scope, alias))
                if isinstance(key, str):
                    columns = scope.expression.find_all(exp.Column)
                    required[key] |= {column.name for column in columns if column.table == alias}

    def _trace_consumers(self, source: str | Scope, column: str) -> set[str]:
        """Return the values of `column` whose rows in `source` can affect the result."""
        names: set[str] = set()
        for consumer in self._consumers[source]:
            names |= self._trace_scope(*consumer, column) if consumer else self._list_names
        return names

    def _trace_scope(self, scope: Scope, alias: str, column: str) -> set[str]:
        select, reference = scope.expression, exp.column(column, alias)
        if not isinstance(select, exp.Select) or any(j.method for j in select.find_all(exp.Join)):
            return self._list_names  # An ASOF or POSITIONAL join picks a row before any filter.
        projections = [projection.unalias() for projection in select.selects]
        names = self._list_names
        if reference in projections and not any(p.find(exp.Window) for p in projections):
            names = self._trace_output(scope, projections.index(reference))
        for predicate in _list_predicates(scope.selected_sources[alias][0]):
            operands = list(predicate.iter_expressions())
            if isinstance(predicate, exp.EQ) and operands[1] == reference:
                operands.reverse()
            if isinstance(predicate, exp.EQ | exp.In) and operands[0] == reference:
                values = [self._evaluate_operand(operand, scope) for operand in operands[1:]]
                names = names & set[str]().union(*values)
        return names

    def _trace_output(self, scope: Scope, column_index: int) -> set[str]:
        """Continue with the consumers of output column `column_index` of `scope`."""
        query = scope.expression
        distinct, group = (
            query.args.get("distinct"),
            query.find(exp.Rollup, exp.Cube, exp.GroupingSets),
        )
        if (
            any(map(query.args.get, (*_ROW_SELECTING_CLAUSES, "by_name")))
            or (isinstance(distinct, exp.Distinct) and distinct.args.get("on"))
            or group
            or not isinstance(query, exp.Select | exp.Union)
        ):
            return self._list_names
        if scope.is_set_operation and scope.parent:
            return self._trace_output(scope.parent, column_index)
        source = self._table_by_scope.get(scope, scope)
        if not self._consumers[source]:  # A subquery inside an expression.
            return self._list_names
        return self._trace_consumers(source, query.named_selects[column_index])

    def _evaluate_operand(self, operand: exp.Expr, scope: Scope) -> set[str]:
        """Return the list names that `operand` can equal."""
        if operand.is_string:
            return {operand.name}
        source: object = None
        if isinstance(select := operand.unnest(), exp.Select) and not select.args.get("joins"):
            operand, source = select.selects[0].unalias(), select.find(exp.Table)
            if not select.args.get("from_") or select.args["from_"].this is not source:
                source = None
        elif isinstance(operand, exp.Column):
            source = scope.sources.get(operand.table)
        if (
            isinstance(source, exp.Table)
            and source.db == "settings"
            and isinstance(operand, exp.Column)
        ):
            return self._read_setting(exp.table_name(source), operand.name)
        return self._list_names


def _prune_query(query: exp.Expr, columns: Set[str], has_key: bool) -> exp.Expr:
    """Remove the projections, joins and CTEs of `query` that `columns` do not need."""
    if ALL_COLUMNS in columns or not isinstance(query, exp.Query):
        return query
    projections = [exp.column(name.lower(), "q").as_(name.lower()) for name in sorted(columns)]
    outer = exp.select(*projections) if projections else exp.select("1 as one")
    pushdown_projections(outer.from_(query.subquery("q", copy=False), copy=False))
    # An unreferenced LEFT JOIN can only repeat rows, which the table's key check rules out.
    if has_key and not any(select.find(exp.AggFunc, exp.Window) for select in query.selects):
        for join in (query.args.get("joins") or [])[::-1]:
            alias = join.alias_or_name
            columns_outside_ctes = query.walk(prune=lambda node: isinstance(node, exp.With))
            uses = (
                c for c in columns_outside_ctes if isinstance(c, exp.Column) and c.table == alias
            )
            if join.side == "LEFT" and all(
                column.find_ancestor(exp.Join) is join for column in uses
            ):
                join.pop()
    return eliminate_ctes(eliminate_joins(outer))


def _list_predicates(source: exp.Expr) -> Iterator[exp.Expr]:
    """Yield the conditions that a row of `source` must meet to affect the enclosing SELECT."""
    if not (select := source.parent_select):
        return
    conditions = [where.this] if (where := select.args.get("where")) else []
    for join in select.args.get("joins") or ():
        is_joined_table = join.this is source or join.this is source.parent
        is_inner = not join.side and join.kind != "ANTI"
        if join.args.get("on") and (is_inner or (is_joined_table and join.side in ("", "LEFT"))):
            conditions.append(join.args["on"])
    for condition in (condition.unnest() for condition in conditions):
        yield from condition.flatten() if isinstance(condition, exp.And) else [condition]
