"""Translation of a DuckDB query to Spark SQL with the same result."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any

from sqlglot import exp, parse_one
from sqlglot.errors import ErrorLevel, UnsupportedError
from sqlglot.optimizer.qualify import qualify

from crcrisk.engine.model.node import Query
from crcrisk.engine.sql.database import Schemas
from crcrisk.engine.sql.parsing import build_sqlglot_schema, parse_select
from crcrisk.errors import CrcriskError

# DuckDB sums integers in 128 bits, and writes those to Parquet as doubles.
_PARQUET_TYPES = {"HUGEINT": "DOUBLE"}
_SPACES = "".join(c for c in map(chr, range(0x3001)) if unicodedata.category(c) == "Zs")
# An escape, a class, a group that doesn't capture, or any other character.
PORTABLE_REGEX_TOKEN = re.compile(
    r"\\[dDwW\W] | \[\^?+(?:\\[dw\W]|[^][\\&])+\] | \(\?: | (?!\(\?)[^\\[]", re.VERBOSE | re.ASCII
)
"""The regular-expression tokens that DuckDB's RE2 and Java interpret identically."""


def format_view_name(table: str) -> str:
    """Temporary views have no schema, and nothing is created in the cluster's catalog."""
    return "crcrisk__" + table.replace(".", "__")


def translate_to_spark(query: Query, inputs: Schemas, types: Mapping[str, str]) -> str:
    """Translate `query`, and cast its columns to `types`, which are DuckDB's output types."""
    tree = parse_select(query.text, query.origin)
    # This expands each * and USING, whose order of columns differs between the engines.
    tree = qualify(
        tree, dialect="duckdb", schema=build_sqlglot_schema(inputs), expand_alias_refs=True
    )
    # Innermost first, since a rewrite may copy its operands.
    for node in reversed(list(tree.walk())):
        if rewrite := _REWRITES.get(type(node)):
            rewrite(node)
    names = [f"c{position}" for position in range(len(types))]
    columns = [
        exp.cast(exp.column(alias_name), _PARQUET_TYPES.get(kind, kind), dialect="duckdb").as_(
            name, quoted=True
        )
        for alias_name, (name, kind) in zip(names, types.items(), strict=True)
    ]
    inner = exp.Subquery(
        this=tree,
        alias=exp.TableAlias(
            this=exp.to_identifier("q"), columns=list(map(exp.to_identifier, names))
        ),
    )
    select = exp.select(*columns).from_(inner)
    try:
        return select.sql("spark", comments=False, unsupported_level=ErrorLevel.RAISE)
    except UnsupportedError as error:
        raise CrcriskError(f"{query.origin} can't be translated for Spark: {error}") from None


def _rewrite_table_name(table: exp.Table) -> None:
    if table.db:
        table.set("this", exp.to_identifier(format_view_name(f"{table.db}.{table.name}")))
        table.set("db", None)


def _cast_operand_to_double(node: exp.Div | exp.Avg) -> None:
    """Spark would round a quotient of decimals, such as one by 365.25, to a few places."""
    operand = node.this.expressions[0] if isinstance(node.this, exp.Distinct) else node.this
    operand.replace(exp.cast(operand, "double"))


def _round_exact_value(node: exp.Round) -> None:
    """1.005 is stored as a little less, so DuckDB rounds it down, and Spark's round() up.

    format_number rounds as DuckDB does, except for exact halves and what isn't finite.
    """
    if places := node.args.get("decimals"):
        template = parse_one(
            "if(nanvl(:x * :halves % 1, 0) = 0, round(:x, :places), "
            "cast(replace(format_number(:x, :places), ',', '') as double))",
            dialect="spark",
        )
        value, halves = exp.cast(node.this, "double"), 2 ** (int(places.name) + 1)
        node.replace(exp.replace_placeholders(template, x=value, halves=halves, places=places))


def _cast_operands_to_date(node: exp.DateDiff) -> None:
    """Between timestamps, Spark would count spans of 24 hours."""
    for operand in (node.this, node.expression):
        operand.replace(exp.cast(operand, "date"))


def _cast_sum_to_timestamp(interval: exp.Interval) -> None:
    """In DuckDB a date plus an interval is a timestamp, and is written as one."""
    parent = interval.parent
    while isinstance(parent, exp.Mul | exp.Paren):
        parent = parent.parent
    if isinstance(parent, exp.Add | exp.Sub):
        cast = exp.cast(exp.null(), "timestamp", dialect="duckdb")
        parent.replace(cast)
        cast.set("this", parent)


def _parenthesize_right_operand(node: exp.DPipe) -> None:
    """Spark gives || the precedence of +."""
    node.set("expression", exp.paren(node.expression))


def _skip_null_arguments(node: exp.Concat) -> None:
    """DuckDB's concat skips nulls, as Spark's concat_ws does."""
    arguments = [exp.cast(argument, "text") for argument in node.expressions]
    node.replace(exp.Anonymous(this="concat_ws", expressions=[exp.convert(""), *arguments]))


def _escape_like_backslashes(node: exp.Like) -> None:
    """Spark treats a backslash in a LIKE pattern as an escape character."""
    node.set("expression", exp.func("replace", node.expression, *map(exp.convert, ("\\", "\\\\"))))


def _rewrite_regex(node: exp.RegexpLike) -> None:
    """Java's $ also matches before a last line break, and its . needs (?d) to match a return."""
    tokens = PORTABLE_REGEX_TOKEN.findall(node.expression.name)
    pattern = "".join(r"\z" if token == "$" else token for token in tokens)
    node.set("expression", exp.convert(f"(?d){pattern}"))


def _rewrite_negative_length(node: exp.Left) -> None:
    """DuckDB treats a negative count as the number of characters to drop."""
    count = exp.paren(node.expression)
    remaining = exp.Length(this=node.this.copy()) + count
    node.set("expression", exp.case().when(count < 0, remaining).else_(count))


def _trim_unicode_spaces(node: exp.Trim) -> None:
    """Spark would leave a no-break space."""
    node.set("expression", node.expression or exp.convert(_SPACES))


def _replace_special_casing(node: exp.Lower | exp.Upper) -> None:
    """Spark would turn these into two letters, or into one that depends on its position."""
    letters = ("İΣ", "iσ") if isinstance(node, exp.Lower) else ("ß", "ẞ")  # noqa: RUF001
    node.set("this", exp.func("translate", node.this, *map(exp.convert, letters)))


_REWRITES: dict[type[exp.Expr], Callable[[Any], None]] = {
    exp.Table: _rewrite_table_name,
    exp.Div: _cast_operand_to_double,
    exp.Avg: _cast_operand_to_double,
    exp.Round: _round_exact_value,
    exp.DateDiff: _cast_operands_to_date,
    exp.Interval: _cast_sum_to_timestamp,
    exp.DPipe: _parenthesize_right_operand,
    exp.Concat: _skip_null_arguments,
    exp.Like: _escape_like_backslashes,
    exp.RegexpLike: _rewrite_regex,
    exp.Left: _rewrite_negative_length,
    exp.Trim: _trim_unicode_spaces,
    exp.Lower: _replace_special_casing,
    exp.Upper: _replace_special_casing,
}
