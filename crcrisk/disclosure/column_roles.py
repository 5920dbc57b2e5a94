"""Classify the columns of a user's aggregate query as labels or counts, by column lineage."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.lineage import Node, lineage
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import build_scope

from crcrisk.engine.sql.parsing import build_sqlglot_schema, parse_select

_PERSON_ID = "person_id"
_KEY_DIRECTIVE = re.compile(r"^--\s*key:(.*)$", re.IGNORECASE | re.MULTILINE)
_INTEGER_TYPE = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?")
# DuckDB's sum of integers is stored as a float.
_COUNT_TYPE = re.compile(rf"{_INTEGER_TYPE.pattern}|DOUBLE|DECIMAL.*")
_TEXT_TYPE = re.compile(r"VARCHAR|BOOLEAN|ENUM.*")
# These read several columns without naming them, so their lineage is unknown.
_UNTRACEABLE = (exp.TableColumn, exp.Columns, exp.Star, exp.Placeholder)


@dataclass(frozen=True)
class TableDefinition:
    """A table of the release."""

    types: Mapping[str, str]
    query: str | None = None
    """The SELECT through which lineage continues; None for a table at which it ends."""
    is_opaque: bool = False
    """Whether a user's Python computed it from other tables, so that any text may be a count."""


class ColumnClassifier:
    """Traces columns through the queries of `tables`, which are keyed by qualified name."""

    def __init__(self, tables: Mapping[str, TableDefinition]) -> None:
        self._tables = tables
        self._lineages: dict[str, dict[str, Node]] = {}

    def classify_columns(self, name: str) -> tuple[list[str], list[str]]:
        """Return the label columns and the count columns of the table `name`.

        A label is text, a flag or an integer key, and depends on no aggregate over several people.
        """
        table = self._tables[name]
        keys = re.findall(r"\w+", " ".join(_KEY_DIRECTIVE.findall(table.query or "")).lower())
        labels, counts = [], []
        for column, node in self._trace_table(name).items():
            column_type = table.types[column]
            if _COUNT_TYPE.fullmatch(column_type) and self._is_count(node):
                counts.append(column)
            elif not self._has_aggregate_source(node):
                is_key = column.lower() in keys or _is_group_key(node)
                if _TEXT_TYPE.fullmatch(column_type) or (
                    is_key and _INTEGER_TYPE.fullmatch(column_type)
                ):
                    labels.append(column)
        return labels, counts

    def _trace_table(self, name: str) -> dict[str, Node]:
        """Return the lineage of each column of `name`, or nothing if it cannot be resolved."""
        if name not in self._lineages:
            table = self._tables[name]
            tree = parse_select(table.query or "", name)
            inputs = {f"{t.db}.{t.name}".lower() for t in tree.find_all(exp.Table)}
            schema = build_sqlglot_schema(
                {n: dict(self._tables[n].types) for n in inputs & {*self._tables}}
            )
            try:
                tree = qualify(tree, dialect="duckdb", schema=schema, identify=False)
                scope = build_scope(tree)
                nodes = lineage(
                    None,
                    tree,
                    schema,
                    dialect="duckdb",
                    scope=scope,
                    trim_selects=False,
                    copy=False,
                )
                self._lineages[name] = dict(zip(table.types, nodes.values(), strict=True))
            except SqlglotError, ValueError:
                self._lineages[name] = {}
        return self._lineages[name]

    def _resolve_leaf(self, leaf: Node) -> tuple[TableDefinition | None, str, Node | None]:
        """Return the table and column that `leaf` reads, and that column's lineage if any."""
        name = f"{leaf.expression.text('db')}.{leaf.expression.name}".lower()
        table, column = self._tables.get(name), exp.to_column(leaf.name).name.lower()
        column = next((c for c in (table.types if table else ()) if c.lower() == column), "")
        return table, column, self._trace_table(name).get(column) if table and table.query else None

    def _has_aggregate_source(self, root: Node, if_unknown: bool = True) -> bool:
        """Return whether `root` has an aggregate upstream, or `if_unknown` where lineage ends."""
        for node in root.walk():
            if isinstance(node.expression, exp.Table):
                if self._is_leaf_aggregate(node, if_unknown):
                    return True
            elif any(_find_aggregates(node.expression)):
                return True
        return False

    def _is_leaf_aggregate(self, leaf: Node, if_unknown: bool) -> bool:
        table, column, upstream = self._resolve_leaf(leaf)
        if table is None or not column or table.is_opaque:
            return if_unknown
        # A column of a table of people describes one person, unless its lineage shows otherwise.
        if_unknown &= _PERSON_ID not in table.types
        if upstream:
            return self._has_aggregate_source(upstream, if_unknown)
        return if_unknown and (bool(table.query) or not _TEXT_TYPE.fullmatch(table.types[column]))

    def _is_count(self, node: Node) -> bool:
        if isinstance(node.source, exp.SetOperation):
            return all(map(self._is_count, node.downstream))
        if isinstance(node.expression, exp.Table):
            upstream = self._resolve_leaf(node)[2]
            return upstream is not None and self._is_count(upstream)
        return self._is_count_expression(node.expression, node)

    def _is_count_expression(self, expression: exp.Expr, node: Node) -> bool:
        match expression:
            case exp.Coalesce():
                first, *fallbacks = expression.iter_expressions()
                return self._is_count_expression(first, node) and all(
                    each.name == "0" or self._is_count_expression(each, node) for each in fallbacks
                )
            case exp.Alias() | exp.Cast() | exp.Paren() | exp.Filter():
                return self._is_count_expression(expression.this, node)
            case exp.Add() | exp.Sub():
                return all(
                    self._is_count_expression(x, node) for x in expression.iter_expressions()
                )
            case exp.Sum():
                operand = expression.this
                return _is_indicator(operand) or self._is_count_expression(operand, node)
            case exp.Column():
                sources = [
                    s for s in node.downstream if exp.to_column(s.name).name == expression.name
                ]
                sources = sources or node.downstream
                return bool(sources) and all(map(self._is_count, sources))
        return isinstance(expression, exp.Count | exp.CountIf)


def _find_aggregates(expression: exp.Expr) -> Iterator[exp.Expr]:
    """Yield the parts of `expression` that combine several people's rows or are untraceable."""
    for part in expression.walk(prune=lambda part: isinstance(part, exp.Window | exp.Count)):
        select = part.parent_select
        keys = select.args["group"].expressions if select and select.args.get("group") else None
        if isinstance(part, exp.Window):
            # A quantile group such as ntile(5) is a label, although it ranks everyone.
            keys = part.args.get("partition_by") or []
            is_aggregate = not isinstance(part.this, exp.Ntile)
        else:
            # sqlglot does not know every aggregate function of DuckDB.
            is_unknown = isinstance(part, exp.Anonymous) and not _is_within_keys(part, keys or [])
            is_aggregate = isinstance(part, exp.AggFunc | exp.List) or (
                is_unknown and _is_grouped(select)
            )
        is_per_person = any(key.unalias().name == _PERSON_ID for key in keys or ())
        if isinstance(part, _UNTRACEABLE) or (is_aggregate and not is_per_person):
            yield part


def _is_grouped(select: exp.Select | None) -> bool:
    return select is not None and bool(
        select.args.get("group") or any(column.find(exp.AggFunc) for column in select.selects)
    )


def _is_within_keys(part: exp.Expr, keys: list[exp.Expr]) -> bool:
    return any(part in key.walk() for key in keys)


def _is_group_key(root: Node) -> bool:
    """Return whether `root` is a plain copy of a column of a grouped SELECT."""
    if isinstance(root.source, exp.Select) and root.source.args.get("group"):
        return True
    is_copy = isinstance(root.source, exp.SetOperation) or isinstance(
        root.expression.unalias(), exp.Column
    )
    return is_copy and any(map(_is_group_key, root.downstream))


def _is_indicator(expression: exp.Expr) -> bool:
    """Return whether `expression` is always 0, 1 or null."""
    if isinstance(expression, exp.Cast | exp.Paren):
        return _is_indicator(expression.this)
    if isinstance(expression, exp.Case):
        branches = [branch.args["true"] for branch in expression.args["ifs"]]
        return all(map(_is_indicator, filter(None, [*branches, expression.args.get("default")])))
    return isinstance(expression, exp.Predicate) or expression.name in ("0", "1", "outcome")
