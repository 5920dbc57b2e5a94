"""The Spark engine, on a real cluster of two executor processes."""

import os
import shutil
import subprocess
import sys

import duckdb
import pytest
from sqlglot import exp, parse_one

import crcrisk
from crcrisk.engine.execution.engine import Engine
from crcrisk.engine.execution.spark.engine import SparkEngine
from crcrisk.engine.execution.spark.portability import EXPRESSIONS, find_portability_issues
from crcrisk.engine.execution.spark.settings import SparkSettings
from crcrisk.engine.sql import database
from crcrisk.engine.sql.parse_cache import parse_query
from crcrisk.errors import CrcriskError
from crcrisk.project.paths import ProjectPaths
from tests.projects import build_project, create_ukb_project, find_differing_tables, replace_in_file

pytestmark = pytest.mark.system
CLUSTER = "local-cluster[2,1,1024]"
ROWS = r"""
    select * from (values
        (1, 7, 2.5::double, date '2000-02-29', 'C18.7X', true),
        (2, -7, -0.125, date '2010-01-31', 'xe0qB', false),
        (3, 0, 12.7, date '1969-12-31', '', true),
        (4, null, null, null, null, null),
        (5, 2, 1.005, date '1900-01-01', chr(160) || 'a\b%' || chr(9) || ' ', false),
        (6, -1, 1002.675, date '2037-07-07', 'Straße İΣ😀e' || chr(769), false),
        (7, 1, 'infinity', date '2001-03-31', 'C18' || chr(10), true),
        (8, 3, -0.285, date '2001-03-31', 'a' || chr(13) || 'b', true)
    ) as t(id, n, x, d, s, b)
"""
PORTABLE_EXPRESSIONS = [
    "b and n > 0", "b or n < 0", "not b", "n = 7", "n <> 7", "n <= 0", "n >= 0", "s is null",
    "n in (7, null)", "d between date '2000-02-29' and date '2010-01-31'", "s < 'a'",
    "n is distinct from 7", "n is not distinct from null", "s like 'C1_.%'",
    "case when b then 1 when n < 0 then 2 end", "if(b, 1, 0)", "coalesce(n, 5)", "nullif(n, 7)",
    "least(n, 1)", "greatest(d, date '2005-01-01')", "cast(b as integer)", "cast(n as varchar)",
    "cast(floor(n / 2) as integer)", "try_cast('2001-' || id || '-30' as date)",
    "n + 1", "n - 1", "n * 1.611", "n / 2", "n / 365.25", "-n", "abs(x)", "round(x)", "round(x, 2)",
    "year(d)", "month(d)", "day(d)", "d + 730", "d - 365", "d + n",
    "date_diff('day', d, date '2012-01-01')", "cast(d + interval '1' month * id as date)",
    "s || 'a'", "lower(s)", "upper(s)", "length(s)", "left(s, 3)", "substring(s, 2, 3)",
    "substring(s, 1, length(s) - 1)", "rtrim(s, 'X')", "trim(s)", "rpad(s, 5, '.')",
    "concat(n, ' of ', s, d, b)", "concat(s, null)",
    "replace(s, '.', '')", "split_part(s, '.', 2)", "starts_with(s, 'C18')", "contains(s, '.')",
    "regexp_matches(s, '[0-9]{2}[.]')",
    "count(n) over ()", "sum(n) over (order by b)", "avg(n) over ()", "min(s) over ()",
    "max(d) over ()", "bool_or(b) over (partition by id)", "bool_and(b) over ()",
    "row_number() over (order by n)", "lag(d) over (order by d desc, id)", "lead(n) over (order by id)",
    "n / 365.25 / 2", "avg(n * 1.5) over ()", "n * 0.123456789 * 0.123456789 * 0.123456789 * 0.111",
    "round(x, 2) * 3", "round(n / 8, 2)", "'1' || id + 7", "s || '${env:HOME}'", "left(s, n)",
    "substring(s, n)", "substring(s, 1, n)", "split_part(s, '.', -1)", "lpad(s, n, 'ab')",
    r"s like '%\%'", "s like s", "regexp_matches(s, '^C18$')", "regexp_matches(s, 'a.b')",
    r"regexp_matches(s, '[$]|\$|(?:\d\w)$')", "cast(d + interval '1' day as varchar)",
    "date_diff('day', d + interval '23' hour, d + 1)", "row_number() over (order by n desc)",
]  # fmt: skip


def test_each_allowed_expression_means_the_same_on_both_engines(tmp_path):
    tested_types = {
        type(node)
        for text in PORTABLE_EXPRESSIONS
        for node in parse_one(text, read="duckdb").walk()
    }
    assert set(EXPRESSIONS) - tested_types == set()
    assert exp.Anonymous not in tested_types
    (tmp_path / "rows").mkdir()
    duckdb.sql(ROWS).write_parquet(str(tmp_path / "rows" / "part.parquet"))
    columns = ", ".join(f"{text} as e{number}" for number, text in enumerate(PORTABLE_EXPRESSIONS))
    query = parse_query(f"select id, {columns} from sample.cells", "expressions")
    cells = database.get_column_types(duckdb.connect(), ROWS)
    assert list(find_portability_issues(query, {"sample.cells": cells})) == []
    results = []
    for engine in (
        Engine(tmp_path),
        SparkEngine(tmp_path / "spill", 2, SparkSettings(master="local[1]")),
    ):
        directory = tmp_path / engine.name
        engine.write_query(query, {"sample.cells": tmp_path / "rows"}, directory)
        engine.close()
        rows = duckdb.sql(f"from '{directory}/*.parquet' order by id").fetchall()
        results.append(
            dict(zip(["id", *PORTABLE_EXPRESSIONS], zip(*rows, strict=True), strict=True))
        )
    assert results[1] == results[0]


def run_without_driver_reads(*arguments):
    """Run a command in a process that fails if it loads a table or writes a database itself."""
    script = """if True:
        from crcrisk.cli.app import main
        from crcrisk.engine.execution.context import NodeContext
        from crcrisk.engine.release import release_database

        del NodeContext.read_arrow, NodeContext.read_rows, release_database.open_for_writing
        main()
    """
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_every_table_equals_duckdbs(released_project, tmp_path):
    root = tmp_path / "project"
    shutil.copytree(released_project / "data", root / "data")
    shutil.copy(released_project / "crcrisk.toml", root)
    replace_in_file(root / "crcrisk.toml", '# master = "local[*]"', f'master = "{CLUSTER}"')
    replace_in_file(root / "crcrisk.toml", "# store = ...", f'store = "{tmp_path}/shared"')
    result = run_without_driver_reads("run", "--engine", "spark", "--project", root)
    assert result.returncode == 0, result.stderr
    assert len(list(tmp_path.glob("shared/*/ukb.gp_clinical-*/ukb.gp_clinical/*.parquet"))) == 2

    # These two hold numbers as text, whose last digits follow the order of a score's sum.
    as_text = {"results.models", "multiscore.scoring_file"}
    assert set(find_differing_tables(root, released_project, 1e-5)) <= as_text


def test_a_source_can_be_a_spark_table(tmp_path):
    table = tmp_path / "warehouse"
    spark = {"master": "local[1]", "tables": {"ukb/gp.parquet": f"parquet.`{table}`"}}
    root = create_ukb_project(
        tmp_path / "project", settings={"spark": spark, "engine": {"name": "spark"}}
    )
    table.mkdir()
    duckdb.read_csv(str(root / "ukb" / "gp_clinical.csv"), all_varchar=True).write_parquet(
        str(table / "a.parquet")
    )
    replace_in_file(root / "crcrisk.toml", "ukb/gp_clinical.csv", "ukb/gp.parquet")
    assert "ukb.gp_clinical" in crcrisk.run(root, ["ukb.gp_clinical"]).built_tables
    assert crcrisk.run(root, ["ukb.gp_clinical"]).built_tables == []
    shutil.copy(table / "a.parquet", table / "b.parquet")
    crcrisk.run(root, ["ukb.gp_clinical"])
    assert len(crcrisk.sql("from ukb.gp_clinical", root, draft=True)) == 10
    with pytest.raises(CrcriskError, match="needs `--engine spark`"):
        crcrisk.run(root, engine="duckdb")
    replace_in_file(root / "crcrisk.toml", f"parquet.`{table}`", "no_such")
    with pytest.raises(CrcriskError, match="`no_such` cannot be found"):
        crcrisk.run(root)


def test_work_that_an_executor_lost_is_not_done_twice(tmp_path):
    attempts = tmp_path / "attempts"

    def exit_on_first_attempt(_):
        with attempts.open("a") as file:
            file.write("x")
        if attempts.read_text() == "x":
            os._exit(1)

    engine = SparkEngine(tmp_path / "spill", 2, SparkSettings(master="local[1, 3]"))
    with pytest.raises(CrcriskError, match="The work was interrupted on an executor"):
        engine.run_on_worker(exit_on_first_attempt, "The work")
    engine.close()
    assert attempts.read_text() == "x"


def test_withdrawn_people_are_purged_by_the_executors(root):
    (root / "ukb" / "withdrawals.txt").write_text("9100005\n9100002\n")
    build_project(root)
    replace_in_file(root / "crcrisk.toml", '# name = "duckdb"', 'name = "spark"')
    result = run_without_driver_reads("purge", "--project", root)
    assert result.returncode == 0, result.stderr
    for release in ProjectPaths.from_directory(root).releases.list_releases():
        with release.connect() as connection:
            people = connection.sql("select person_id from records.people order by 1").fetchall()
        assert people == [("9100001",), ("9100003",), ("9100004",)]
