import gzip
import json
import shutil

import duckdb
import pyarrow.parquet
import pytest

import crcrisk
from crcrisk import CrcriskError
from crcrisk.engine.sql.packaged import PACKAGED_SQL

MIXED_TYPES = "select '=1+1' as text, 0.1::double as number, null as nothing"


def test_each_output_format(small_project, invoke_command):
    def format_rows(output_format):
        return invoke_command("sql", MIXED_TYPES, "--format", output_format, project=small_project)

    assert format_rows("csv") == "text,number,nothing\n'=1+1,0.1,\n"
    assert json.loads(format_rows("json")) == [{"text": "=1+1", "number": 0.1, "nothing": None}]
    assert format_rows("text") == "=1+1\t0.1\t\n"
    assert format_rows("table").split()[-3:] == ["=1+1", "0.1", "NULL"]


def test_text_format_reproduces_a_packaged_query(small_project, invoke_command):
    query = "select query from meta.builds where table_name = 'symptomatic.symptoms'"
    output = invoke_command("sql", "--format", "text", query, project=small_project)
    assert output == (PACKAGED_SQL / "symptomatic" / "symptoms.sql").read_text()


def test_pivot_explain_and_describe(small_project, invoke_command):
    pivot = "/* é */ pivot (select sex from records.people) on sex using count(*); -- by sex"
    assert crcrisk.sql(pivot, small_project).to_dict("records") == [{"female": 3, "male": 2}]
    assert "person_id" in set(crcrisk.sql("describe records.people", small_project)["column_name"])
    for prefix in ("explain", "-- plan\nEXPLAIN ANALYZE", "explain (format json)"):
        plan = invoke_command(
            "sql", "-", stdin=f"{prefix} from records.people", project=small_project
        )
        assert "people" in plan
        assert plan.count("\n") > 3


def test_query_from_file_or_standard_input(small_project, invoke_command, tmp_path):
    query = "\ufeff-- Größe\r\nselect count(*) from records.people;\r\n".encode()
    (tmp_path / "query.sql").write_bytes(query)
    options = ("sql", "--format", "text")
    assert invoke_command(*options, "-f", tmp_path / "query.sql", project=small_project) == "5\n"
    assert invoke_command(*options, stdin=query, project=small_project) == "5\n"
    with pytest.raises(CrcriskError, match="in one way"):
        invoke_command(*options, "select 1", "-f", tmp_path / "query.sql", project=small_project)


@pytest.mark.parametrize(
    ("condition", "value", "expected"),
    [
        ("person_id = $x", "9100001", 1),
        ("person_id = $x", "1' or '1' = '1", 0),
        ("birth_date > $x", "1951-01-01", 2),
        ("year(birth_date) >= $x", "1950", 4),
        ("year(birth_date) >= $x", "1950.4", 2),
        ("'153.0' = $x and '153.00' <> $x", "'153.0'", 5),
    ],
)
def test_parameters_are_bound(small_project, invoke_command, condition, value, expected):
    query = f"select count(*) from records.people where {condition}"
    output = invoke_command(
        "sql", query, "--param", f"x={value}", "--format", "text", project=small_project
    )
    assert int(output) == expected


def test_parameters_must_match_the_placeholders(small_project):
    assert crcrisk.sql("select ? + ? as n", small_project, parameters=[1, 2])["n"][0] == 3
    with pytest.raises(CrcriskError, match=r"are \['age'\], but got values for \['aeg'\]"):
        crcrisk.sql("select $age", small_project, parameters={"aeg": 1})
    with pytest.raises(CrcriskError, match="must list its columns"):
        crcrisk.sql(
            "from (pivot records.people on sex) limit $n", small_project, parameters={"n": 1}
        )


def test_out_writes_each_file_format(small_project, invoke_command, tmp_path):
    query = "select '=1+1' as \"@a\", '-1.5' as b, 'x,y' as c, -2 as d, date '2020-01-31' as e"
    for name in ("rows.csv", "rows.tsv.gz", "rows.parquet"):
        assert invoke_command("sql", query, "--out", tmp_path / name, project=small_project) == ""
    assert (tmp_path / "rows.csv").read_text() == "'@a,b,c,d,e\n'=1+1,-1.5,\"x,y\",-2,2020-01-31\n"
    assert gzip.decompress((tmp_path / "rows.tsv.gz").read_bytes()).endswith(
        b"\tx,y\t-2\t2020-01-31\n"
    )
    assert pyarrow.parquet.read_table(tmp_path / "rows.parquet")["@a"].to_pylist() == ["=1+1"]


def test_out_never_replaces_an_input_or_leaves_a_partial_file(small_project, tmp_path):
    with pytest.raises(CrcriskError, match="also an input"):
        crcrisk.sql_to_file("select 1", small_project / "ukb" / "participants.csv", small_project)
    (tmp_path / "rows.csv").write_text("previous")
    with pytest.raises(CrcriskError, match="withheld"):
        crcrisk.sql_to_file(
            "select sex::int from records.people", tmp_path / "rows.csv", small_project
        )
    assert [path.read_text() for path in tmp_path.iterdir()] == ["previous"]


@pytest.mark.parametrize(
    "query",
    [
        "copy (select 1) to '{0}'",
        "select 1; copy (select 1) to '{0}'",
        "explain analyze copy (select 1) to '{0}'",
        "copy (pivot records.people on sex) to '{0}'",
        "with written as /* */ (copy (select 1) to '{0}') select 1",
        "create temporary table t as select 1",
        "select person_id::date from records.people",
        "from results.metric",
        "",
    ],
)
def test_invalid_query_writes_nothing_and_quotes_no_record(small_project, tmp_path, query):
    with pytest.raises(CrcriskError) as caught:
        crcrisk.sql(query.format(tmp_path / "out.csv"), small_project)
    assert "9100" not in str(caught.value)
    assert not list(tmp_path.iterdir())


def test_connection_is_read_only(small_project):
    with crcrisk.connect(small_project) as connection:
        assert connection.sql(
            "select count(*) from records.events where source = 'gp'"
        ).fetchall() == [(6,)]
        with pytest.raises(duckdb.Error, match="read-only"):
            connection.execute("delete from records.people")


def test_missing_store_suggests_a_run(small_project, tmp_path):
    copy = shutil.copytree(small_project, tmp_path / "old", symlinks=True)
    crcrisk.run(copy)
    moved = copy.rename(tmp_path / "new")
    with pytest.raises(CrcriskError, match="has moved"):
        crcrisk.sql("from records.events", moved)
    with pytest.raises(CrcriskError, match="has moved"):
        crcrisk.explain("9100001", moved)
