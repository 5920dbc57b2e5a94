"""Parsing and validation of one SELECT, with sqlglot."""

from functools import cache

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import ParseError, TokenError
from sqlglot.schema import MappingSchema

from crcrisk.engine.model.node import Query
from crcrisk.engine.sql.database import Schemas
from crcrisk.errors import CrcriskError

# Their result is not determined by the inputs, so a fingerprint could not detect a change.
_VOLATILE = (
    *(exp.Rand, exp.Uuid, exp.CurrentDate, exp.CurrentTime, exp.CurrentTimestamp),
    *(exp.Localtime, exp.Localtimestamp),
)
_VOLATILE_NAMES = (
    *("now", "ago", "get_current_timestamp", "transaction_timestamp"),
    *("current_localtime", "current_localtimestamp", "uuidv4", "uuidv7"),
)


@cache
def analyze_query(text: str, origin: str) -> Query:
    tree = parse_select(text, origin)
    if volatile := next(filter(_is_volatile, tree.walk()), None):
        raise CrcriskError(
            f"{origin}: {volatile.sql('duckdb')} differs from run to run. Use a fixed value."
        )
    inputs, selected = _find_input_tables(tree, origin), tuple(tree.named_selects)
    tokens = sqlglot.tokenize(text, read="duckdb")
    end = next((t.start for t in tokens if t.token_type == TokenType.SEMICOLON), len(text))
    # The tree is not sufficient, because sqlglot drops some arguments that it does not know.
    token_texts = [
        token.text if token.token_type == TokenType.STRING else token.text.lower()
        for token in tokens
        if token.start < end
    ]
    canonical = " ".join([tree.sql("duckdb", copy=False, comments=False), *token_texts])
    return Query(text[:end], canonical, inputs, origin, selected)


def parse_select(text: str, origin: str) -> exp.Query:
    try:
        parsed = sqlglot.parse(text, read="duckdb")
    except ParseError as error:
        first = error.errors[0]
        raise CrcriskError(
            f"{origin}, line {first['line']}: syntax error near '{first['highlight']}'."
        ) from None
    except TokenError:
        raise CrcriskError(f"{origin}: a quote or a comment is never closed.") from None
    statements = [tree for tree in parsed if tree and not isinstance(tree, exp.Semicolon)]
    if len(statements) != 1 or not isinstance(statements[0], exp.Query):
        raise CrcriskError(f"{origin} must hold exactly one SELECT.")
    return statements[0]


def build_sqlglot_schema(columns: Schemas) -> MappingSchema:
    nested: dict[str, dict[str, dict[str, str]]] = {}
    for name, types in columns.items():
        schema, table = name.split(".")
        nested.setdefault(schema, {})[table] = dict(types)
    return MappingSchema(dict(nested), dialect="duckdb")


def _is_volatile(node: exp.Expr) -> bool:
    if isinstance(node, exp.Anonymous):
        name = node.name.lower()
        # With one date, age() counts up to today.
        return name in _VOLATILE_NAMES or (name == "age" and len(node.expressions) == 1)
    if isinstance(node, exp.TableSample):
        return not node.args.get("seed")
    return isinstance(node, _VOLATILE)


def _find_input_tables(tree: exp.Query, origin: str) -> tuple[str, ...]:
    local_names = {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
    names = set()
    for table in tree.find_all(exp.Table):
        if isinstance(table.this, exp.GenerateSeries):
            continue
        if not isinstance(table.this, exp.Identifier):
            raise CrcriskError(
                f"{origin} reads {table.sql('duckdb')}, whose changes a run can't see. "
                "Read only tables of the project."
            )
        if table.db:
            names.add(f"{table.db}.{table.name}".lower())
        elif table.name.lower() not in local_names:
            names.add(table.name.lower())
    return tuple(sorted(names))
