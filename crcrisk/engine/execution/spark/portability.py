"""The SQL that is tested to give the same result on DuckDB and Spark.

sqlglot silently changes the result of some other expressions, so they are rejected.
"""

import re
from collections.abc import Iterator
from typing import Any

from sqlglot import exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.annotate_types import TypeAnnotator, annotate_types
from sqlglot.optimizer.qualify import qualify

from crcrisk.engine.execution.spark.translation import PORTABLE_REGEX_TOKEN
from crcrisk.engine.model.node import Query
from crcrisk.engine.sql.database import Schemas
from crcrisk.engine.sql.parsing import build_sqlglot_schema, parse_select

Type = exp.DataType.Type

_STRUCTURE = (
    *(exp.Select, exp.Union, exp.Except, exp.Intersect, exp.Subquery, exp.With, exp.CTE, exp.From),
    *(exp.Join, exp.Where, exp.Group, exp.Having, exp.Order, exp.Ordered, exp.Distinct, exp.Values),
    *(exp.Table, exp.TableAlias, exp.Column, exp.Identifier, exp.Alias, exp.Star, exp.Tuple),
    *(exp.Window, exp.WindowSpec, exp.Filter, exp.Paren, exp.DataType, exp.Var, exp.Exists),
    *(exp.Literal, exp.Boolean, exp.Null),
)
EXPRESSIONS = (
    *(exp.And, exp.Or, exp.Not, exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Is, exp.In),
    *(exp.Between, exp.NullSafeEQ, exp.NullSafeNEQ, exp.Like, exp.Case, exp.If, exp.Coalesce),
    *(exp.Nullif, exp.Least, exp.Greatest, exp.Cast, exp.TryCast),
    *(exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Neg, exp.Abs, exp.Floor, exp.Round),
    *(exp.Year, exp.Month, exp.Day, exp.DateDiff, exp.Interval),
    *(exp.DPipe, exp.Lower, exp.Upper, exp.Length, exp.Left, exp.Substring, exp.Trim, exp.Pad),
    *(exp.Concat, exp.Replace, exp.SplitPart, exp.StartsWith, exp.Contains, exp.RegexpLike),
    *(exp.Count, exp.Sum, exp.Avg, exp.Min, exp.Max, exp.LogicalOr, exp.LogicalAnd),
    *(exp.RowNumber, exp.Lag, exp.Lead),
)
_INTEGER_TYPES = exp.DataType.INTEGER_TYPES
_TEXT_TYPES = exp.DataType.TEXT_TYPES
_CAST_TARGETS = (
    *(Type.TINYINT, Type.SMALLINT, Type.INT, Type.BIGINT, Type.DOUBLE, Type.BOOLEAN),
    *(Type.DATE, Type.TIMESTAMP, Type.TIMESTAMPNTZ, *_TEXT_TYPES),
)
# sqlglot leaves some of these unknown, and takes a quotient of decimals for a decimal.
_RETURN_TYPES: dict[type[exp.Expr], dict[str, Any]] = {
    **DuckDB.EXPRESSION_METADATA,
    **{kind: {"returns": Type.VARCHAR} for kind in (exp.Left, exp.Pad, exp.Replace, exp.SplitPart)},
    exp.Div: {"returns": Type.DOUBLE},
}
# Elsewhere DuckDB narrows the other operand to a float, and Spark widens the float.
_FLOAT_SAFE_PARENTS = (
    exp.Alias,
    exp.Cast,
    exp.Is,
    exp.Count,
    exp.Min,
    exp.Max,
    exp.Ordered,
    exp.Group,
)


def find_portability_issues(query: Query, schemas: Schemas) -> Iterator[str]:
    """Yield a message for each expression of `query` whose result might differ on Spark."""
    tree = parse_select(query.text, query.origin)
    for node in tree.walk():
        if type(node) not in (*_STRUCTURE, *EXPRESSIONS):
            yield f"{_format_expression(node)} is not among the expressions tested on both engines"
    try:
        typed = _annotate_query(
            tree, {name: schemas[name] for name in query.inputs if name in schemas}
        )
    except SqlglotError:
        yield "its columns' types can't be inferred"
        return
    for node in typed.walk():
        if reason := _find_numeric_issue(node) or _find_text_issue(node) or _find_other_issue(node):
            yield f"{_format_expression(node)}: {reason}"


def _annotate_query(tree: exp.Query, inputs: Schemas) -> exp.Expr:
    schema = build_sqlglot_schema(inputs)
    resolved = qualify(
        tree, dialect="duckdb", schema=schema, validate_qualify_columns=False, identify=False
    )
    types = _RETURN_TYPES | {exp.Literal: {"annotator": _annotate_literal}}
    return annotate_types(resolved, schema, types, dialect="duckdb")


def _annotate_literal(annotator: TypeAnnotator, literal: exp.Literal) -> None:
    """sqlglot types 1.5 as a double, but both engines type it as a decimal."""
    _RETURN_TYPES[exp.Literal]["annotator"](annotator, literal)
    if literal.is_number and re.fullmatch(r"\d*\.\d*", literal.name):
        literal.type = exp.DataType.build(Type.DECIMAL)


def _find_numeric_issue(node: exp.Expr) -> str | None:
    match node:
        case exp.Column() if node.is_type(Type.FLOAT) and not isinstance(
            node.parent, _FLOAT_SAFE_PARENTS
        ):
            return "the engines mix floats with other numbers differently; cast it to double"
        case exp.Round() if (decimals := node.args.get("decimals")) and not (
            node.this.is_type(Type.DOUBLE) and _is_at_least(decimals, 0)
        ):
            return "cast it to double, and round to a fixed number of places from 0 up"
        case exp.Lag() | exp.Lead() if (
            (default := node.args.get("default"))
            and node.this.is_type(*_INTEGER_TYPES)
            and not _is_integer(default)
        ):
            return "DuckDB rounds the default and Spark truncates it; give a whole number"
    return None


def _find_text_issue(node: exp.Expr) -> str | None:
    match node:
        case exp.DPipe() | exp.Concat() if any(map(_is_real, node.iter_expressions())):
            return "the engines write fractions differently"
        case exp.Substring() if (length := node.args.get("length")) and not (
            _is_at_least(start := node.args["start"], 1)
            and (start.name == "1" or _is_at_least(length, 0))
        ):
            return (
                "the engines differ on a start below 1 and a length below 0; "
                "use left(substring(text, start), length)"
            )
        case exp.SplitPart() if not (
            (delimiter := node.args["delimiter"]).is_string and delimiter.name
        ):
            return "the engines differ on an empty delimiter; give a fixed one"
        case exp.RegexpLike() if (
            node.args.get("flag")
            or not node.expression.is_string
            or PORTABLE_REGEX_TOKEN.sub("", node.expression.name)
        ):
            return (
                "the engines' regular expressions differ; give a fixed pattern with no options, "
                "no named classes, and no escaped letters but \\d and \\w"
            )
    return None


def _find_other_issue(node: exp.Expr) -> str | None:
    match node:
        case exp.Cast() if not isinstance(node.this, exp.Null):
            return _find_cast_issue(node)
        case exp.DateDiff() if node.text("unit").lower() != "day":
            return "DuckDB counts boundaries crossed and Spark whole units; count days instead"
        case exp.Sub() if node.expression.is_type(*exp.DataType.TEMPORAL_TYPES):
            return "Spark gives an interval; use date_diff('day', earlier, later)"
        case exp.Mul() | exp.Div() if _is_fractional_interval(node):
            return "the engines differ on part of an interval; multiply by a whole number"
        case exp.Tuple() if not isinstance(node.parent, exp.Values | exp.Distinct):
            return "the engines compare rows with nulls differently; compare each column"
        case exp.SetOperation() if any(
            map(_has_mixed_text_types, node.left.selects, node.right.selects, strict=False)
        ):
            return "where text meets another type, only DuckDB keeps the text; cast the other"
    return None


def _find_cast_issue(cast: exp.Cast) -> str | None:
    operand, target = cast.this, cast.to
    if not target.is_type(*_CAST_TARGETS):
        return "this type is not among those tested on both engines"
    if target.is_type(*_INTEGER_TYPES) and not _is_integer(operand):
        return "DuckDB rounds and Spark truncates; cast a floor()"
    if target.is_type(*_TEXT_TYPES):
        return "the engines write fractions differently" if _is_real(operand) else None
    if (
        isinstance(cast, exp.TryCast)
        and operand.is_type(*_TEXT_TYPES)
        and not _is_date_concatenation(operand)
    ):
        return "the engines accept different text; pick it with regexp_matches, and then cast"
    return None


def _is_integer(node: exp.Expr) -> bool:
    return isinstance(node, exp.Floor | exp.Null) or node.is_type(*_INTEGER_TYPES, Type.BOOLEAN)


def _is_real(node: exp.Expr) -> bool:
    return node.is_type(*exp.DataType.REAL_TYPES)


def _is_at_least(node: exp.Expr, minimum: int) -> bool:
    return isinstance(node, exp.Literal) and node.is_int and int(node.name) >= minimum


def _is_fractional_interval(node: exp.Mul | exp.Div) -> bool:
    others = [side for side in node.iter_expressions() if not side.is_type(Type.INTERVAL)]
    return len(others) == 1 and (isinstance(node, exp.Div) or not _is_integer(others[0]))


def _has_mixed_text_types(*columns: exp.Expr) -> bool:
    typed = [c for c in columns if c.type and not isinstance(c.unalias(), exp.Null)]
    return len({c.is_type(*_TEXT_TYPES) for c in typed if not c.is_type(Type.UNKNOWN)}) > 1


def _is_date_concatenation(node: exp.Expr) -> bool:
    """Return True if `node` concatenates integers as year-month-day, which both engines parse."""
    parts = node.flatten() if isinstance(node, exp.DPipe) else [node]
    operands = (part.this if isinstance(part, exp.Cast) else part for part in parts)
    shape = "".join(o.name if o.is_string else "0" if _is_integer(o) else "?" for o in operands)
    return bool(re.fullmatch(r"\d+-\d+-\d+", shape))


def _format_expression(node: exp.Expr) -> str:
    return node.sql("duckdb", comments=False, normalize_functions="lower")[:80]
