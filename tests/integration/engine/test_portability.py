"""SQL that might differ on Spark is named without starting it."""

import pytest

from crcrisk.engine.execution.dry_run import infer_schemas
from crcrisk.engine.execution.spark.portability import find_portability_issues
from crcrisk.engine.execution.spark.translation import translate_to_spark
from crcrisk.engine.sql.parse_cache import parse_query
from crcrisk.errors import CrcriskError
from crcrisk.project.project import Project

TYPES = {"n": "INTEGER", "x": "DOUBLE", "f": "FLOAT", "d": "DATE", "b": "BOOLEAN", "s": "VARCHAR"}
SCHEMAS = {"some.rows": TYPES}


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("date_diff('year', d, d)", "whole units"),
        ("cast(x as integer)", "rounds"),
        ("12.7::integer", "rounds"),
        ("d - d", "interval"),
        ("hash(n)", "not among"),
        ("n // 2", "not among"),
        ("x::varchar", "fractions"),
        ("s || x", "fractions"),
        ("f = 0.1", "cast it to double"),
        ("round(n * 1.005, 2)", "cast it to double"),
        ("round(x, -1)", "from 0 up"),
        ("lag(n, 1, 0.5) over (order by n)", "whole number"),
        ("substring(s, 0, 2)", "start below 1"),
        ("substring(s, 2, n)", "length below 0"),
        ("split_part(s, '', 2)", "empty delimiter"),
        ("regexp_matches(s, 'c', 'i')", "regular expressions"),
        ("regexp_matches(s, '(?i)c')", "regular expressions"),
        ("regexp_matches(s, '[[:digit:]]')", "regular expressions"),
        ("regexp_matches(s, '[a-z&&b]')", "regular expressions"),
        ("regexp_matches(s, s)", "regular expressions"),
        ("try_cast(s as date)", "different text"),
        ("try_cast(left(s, 4) as double)", "different text"),
        ("try_cast(n || '-01' as date)", "different text"),
        ("try_cast(n as utinyint)", "type is not among"),
        ("d + interval '1' month * x", "part of an interval"),
        ("(n, b) < (7, true)", "each column"),
        ("n as e from r union all select lpad(s, 3, '0')", "keeps the text"),
    ],
)
def test_what_differs_is_named(expression, reason):
    query = parse_query(
        f"with r as (select * from some.rows) select {expression} as e from r", "test"
    )
    assert any(reason in issue for issue in find_portability_issues(query, SCHEMAS))


def test_what_sqlglot_cannot_translate_is_named():
    query = parse_query("select max(n, 2) as e from some.rows", "top.sql")
    with pytest.raises(CrcriskError, match=r"top.sql can't be translated"):
        translate_to_spark(query, SCHEMAS, {"e": "INTEGER[]"})


def test_all_packaged_sql_is_portable(released_project):
    project = Project(released_project)
    schemas = infer_schemas(project.builder)
    queries = [node.query for node in project.graph.nodes if node.query]
    queries += [check.query for checks in project.graph.checks.values() for check in checks]
    assert [
        (query.origin, issue)
        for query in queries
        for issue in find_portability_issues(query, schemas)
    ] == []
