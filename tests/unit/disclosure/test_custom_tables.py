"""The default rule for a user's aggregate table. Each query runs in DuckDB."""

import duckdb
import pytest

from crcrisk.disclosure.column_roles import ColumnClassifier, TableDefinition
from crcrisk.disclosure.custom_tables import redact_custom_table, reject_person_ids
from crcrisk.disclosure.policy import DisclosurePolicy
from crcrisk.disclosure.rows import REDACTED as R
from crcrisk.errors import CrcriskError

COHORT = (
    "select i::varchar as person_id, if(i % 2 = 0, 'female', 'male') as sex, 2010 + i % 3 as year, "
    "40 + i as age, (i % 5 = 0)::integer as outcome from range(60) as t(i)"
)
BY_SEX = "select sex, count(*) as n, sum(outcome) as cases from study.cohort group by sex"


@pytest.fixture(scope="module")
def classify_query():
    connection = duckdb.connect()
    connection.execute(f"create schema study; create table study.cohort as {COHORT}")

    def define_table(name, query):
        connection.execute(f"create or replace table {name} as {query}")
        types = {row[0]: row[1] for row in connection.sql(f"describe {name}").fetchall()}
        return TableDefinition(types, query)

    def classify_query(query, upstream=BY_SEX):
        tables = {"study.cohort": TableDefinition(define_table("study.cohort", COHORT).types)}
        tables["study.upstream"] = define_table("study.upstream", upstream)
        tables["study.loaded"] = TableDefinition(define_table("study.loaded", BY_SEX).types)
        tables["study.target"] = define_table("study.target", query)
        return ColumnClassifier(tables).classify_columns("study.target")

    return classify_query


@pytest.mark.parametrize("source", [f"({BY_SEX}) as t", "study.upstream as t"])
@pytest.mark.parametrize(
    "expression",
    [
        "cases || ' (' || round(100 * cases / n, 1) || '%)'",
        "cases::varchar",
        "format('{}', cases)",
        "case when cases = 6 then 'six' else 'other' end",
        "cases < 8",
        "t::varchar",
        "(select count(*) from study.cohort where age > 97)::varchar",
        "(select max(age)::varchar from study.cohort as c where c.sex = t.sex)",
    ],
)
def test_text_derived_from_an_aggregate_is_not_a_label(classify_query, source, expression):
    query = f"select sex, n, cases, {expression} as text from {source}"
    assert classify_query(query) == (["sex"], ["n", "cases"])


@pytest.mark.parametrize(
    "expression",
    [
        "count(*)::varchar",
        "string_agg(age::varchar)",
        "list(age)::varchar",
        "histogram(outcome)::varchar",
        "mode(age)::varchar",
        "fsum(outcome)::varchar",
        "max(age)",
        "avg(age)",
        "(sum(count(*)) over ())::varchar",
    ],
)
def test_summary_in_the_grouped_select_is_not_a_label(classify_query, expression):
    query = f"select year, count(*) as n, {expression} as x from study.cohort group by year"
    assert classify_query(query) == (["year"], ["n"])


def test_count_in_one_branch_of_a_union_taints_the_column(classify_query):
    query = "select sex as label, n from study.upstream union all select cases::varchar, n from study.upstream"
    assert classify_query(query) == ([], ["n"])


def test_window_count_in_a_table_of_people_taints_the_label(classify_query):
    upstream = "select *, sex || sum(outcome) over (partition by sex) as label from study.cohort"
    query = "select sex, label, count(*) as n from study.upstream group by all"
    assert classify_query(query, upstream) == (["sex"], ["n"])


def test_number_from_a_table_without_lineage_is_not_a_label(classify_query):
    query = "select sex, cases::varchar as text, count(*) as n from study.loaded group by all"
    assert classify_query(query) == (["sex"], ["n"])


def test_groupings_of_people_remain_labels(classify_query):
    query = """
        with people as (
            select person_id, max(sex) as sex, min(age) as age from study.cohort group by person_id
        ), ranked as (select *, ntile(5) over (order by age) as quintile from people)
        select upper(sex) as sex, age >= 50 as is_older, quintile, count(*)
        from ranked group by 1, 2, 3
    """
    assert classify_query(query) == (["sex", "is_older", "quintile"], ["count_star()"])


@pytest.mark.parametrize(
    ("query", "is_count"),
    [
        ("select sum(case when age > 50 then 1 else 0 end) as x from study.cohort", True),
        ("select sum(outcome)::bigint as x from study.cohort", True),
        ("select count(*) filter (age > 50) as x from study.cohort", True),
        ("select coalesce(n - cases, 0) as x from study.upstream", True),
        ("select sum(n) as x from study.upstream", True),
        ("select sum(age) as x from study.cohort", False),
        ("select sum(case when outcome = 1 then age end) as x from study.cohort", False),
        ("select avg(n) as x from study.upstream", False),
        ("select age as x from study.cohort", False),
    ],
)
def test_number_is_a_count_only_if_a_query_counted_it(classify_query, query, is_count):
    assert classify_query(query) == ([], ["x"] * is_count)


def redact_rows(labels, counts, *rows):
    named = [dict(zip([*labels, *counts, "other"], (*row, 0.5), strict=True)) for row in rows]
    return [
        tuple(row.values())
        for row in redact_custom_table(named, labels, counts, DisclosurePolicy())
    ]


def test_rare_row_loses_its_label_and_suppresses_the_next_count():
    rows = redact_rows(["code"], ["n"], ("rare", 1), ("some", 12), ("many", 103.0))
    assert rows == [("some", R), ("many", 105), (R, R)]


def test_count_that_is_nearly_another_is_redacted():
    assert redact_rows([], ["people", "alive"], (100, 98)) == [(100, R)]


@pytest.mark.parametrize("name", ["person_id", "EID", "who"])
def test_table_with_ids_is_rejected_without_quoting_one(name):
    rows = [{name: "id 1234567", "n": 10}]
    with pytest.raises(CrcriskError, match=f"column '{name}' identifies people") as error:
        reject_person_ids("custom.t", rows, [name], ["n"], lambda tokens: "1234567" in tokens)
    assert "1234567" not in str(error.value)
