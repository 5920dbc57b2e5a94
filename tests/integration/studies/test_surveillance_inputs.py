"""Projects created from a user's files: pooled tables, and exams with columns of their own."""

from dataclasses import replace
from pathlib import Path

import duckdb
import pytest

from crcrisk.api.explain import explain
from crcrisk.api.run import run
from crcrisk.errors import CrcriskError
from crcrisk.project.init import init
from crcrisk.testing.case_file import read_case
from crcrisk.testing.runner import CaseRunner
from tests.integration.sources.loaded_project import load_project, write_csv_files

TRIAL = """
    ID,Trial,Advanced neoplasia,Age,Adenomas,Size mm,Location,Histology,HGD,Prior polyp,Later size
    low,A,0,61,2,9,Proximal only,Tubular,no,no,
    three,A,1,62,3,4,both,tubular,no,yes,12
    villous,B,no,63,1,4,distal,tubulovillous,,unknown,
    ungraded,B,0,64,1,4,,tubular,,,
    uncounted,B,0,65,,12,distal,tubular,no,no,
    lost,B,,66,1,4,distal,tubular,no,no,
    no_adenoma,B,0,67,0,,,,,no,
    withdrawn,B,1,68,1,4,distal,tubular,no,no,
"""


def load_pooled_project(directory, text):
    write_csv_files(directory, trial=text, withdrawn="withdrawn")
    settings = {
        "surveillance": {"pooled": str(directory / "trial.csv")},
        "withdrawals": str(directory / "withdrawn.csv"),
    }
    return load_project(directory, settings=settings)


def test_a_pooled_table_gives_the_cohort_and_the_guidelines(tmp_path):
    rows = load_pooled_project(tmp_path, TRIAL)
    assert rows(
        "select person_id, outcome, location, histology, earlier_polyps, centre, later_size, "
        "usmstf_2012, bsg_2020, esge_2020 from surveillance.cohort"
    ) == [
        ("low", 0, "proximal", "tubular", False, "A", None, False, False, False),
        ("three", 1, "proximal_and_distal", "tubular", True, "A", 12, True, False, False),
        ("uncounted", 0, "distal", "tubular", False, "B", None, None, None, True),
        ("ungraded", 0, None, "tubular", None, "B", None, None, False, None),
        ("villous", 0, "distal", "villous", None, "B", None, True, False, None),
    ]
    assert rows("select step, excluded, remaining, applied from surveillance.attrition") == [
        (1, 1, 6, True),
        (2, 0, 6, False),
        (3, 0, 6, False),
        (4, 0, 6, False),
        (5, 1, 5, True),
        (6, 0, 5, True),
    ]
    assert rows("select count(*) from records.people") == [(7,)]
    screened = rows("select distinct variable from results.characteristics")
    assert ("age",) in screened and ("later_size",) not in screened


def test_a_directory_with_a_pooled_table_makes_a_project_that_runs_and_explains(tmp_path, capsys):
    created = init(tmp_path / "project", tables=write_csv_files(tmp_path / "in", Pooled=TRIAL))
    assert (list(created.detected_files), created.ignored) == (["pooled"], [])
    assert "polyps" not in created.missing
    run(created.root)
    assert "code_lists_match_records" not in "".join(capsys.readouterr())
    printed = str(explain("three", created.root))
    assert "surveillance study: case" in printed
    assert "None" not in printed


def test_a_case_reads_no_file_that_it_or_the_project_names(tmp_path):
    named = {"symptomatic": {"validate_models": "a.json"}, "multiscore": {"labels": "b.csv"}}
    case = read_case(Path(__file__).parents[2] / "cases" / "symptomatic_outcome.toml")
    case = replace(case, settings={"surveillance": {"pooled": "c.csv"}})
    graph = CaseRunner(tmp_path, named, tmp_path / "store").create_builder(case).graph
    assert not [path for node in graph.nodes for path in node.paths if tmp_path in path.parents]


def test_a_case_never_reads_the_pooled_table(tmp_path):
    write_csv_files(tmp_path, trial=TRIAL)
    runner = CaseRunner(tmp_path, {"surveillance": {"pooled": "trial.csv"}}, tmp_path / "store")
    case = read_case(Path(__file__).parents[2] / "cases" / "surveillance_baseline.toml")
    assert runner.run_case(case) == []


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("secret,2,1,5", "'outcome'.*neither yes nor no"),
        ("secret,1,1.5,5", "'adenoma_count'.*whole number"),
        ("secret,1,1,999", "'largest_size_mm'.*adenoma's size"),
        ("first,1,1,5", "'person_id'.*earlier row"),
    ],
)
def test_a_bad_pooled_row_is_named_by_its_line(tmp_path, row, message):
    rows = load_pooled_project(
        tmp_path, f"person_id,outcome,adenoma_count,largest_size_mm\nfirst,0,1,5\n{row}"
    )
    with pytest.raises(CrcriskError, match=f"line 3, column {message}") as error:
        rows("select * from surveillance.pooled_patients")
    assert "secret" not in str(error.value)


def write_exam_tables(directory, people):
    polyps = "person_id,exam_date,size_mm,histology\n" + "\n".join(
        f"{person},{day},5,tubular" for person in "ab" for day in ("2010-01-15", "2013-01-15")
    )
    return write_csv_files(directory / "tables", people=people, polyps=polyps)


def test_columns_of_people_give_history_and_candidates_but_replace_nothing(tmp_path):
    people = """
        person_id,sex,birth_date,Previous polyps,hereditary_syndrome,outcome,aspirin
        a,F,1950-01-01,1,0,1,yes
        b,M,1950-01-01,0,1,1,no
    """
    rows = load_project(tmp_path, tables=write_exam_tables(tmp_path, people))
    query = "select person_id, earlier_polyps, age, outcome, aspirin from surveillance.cohort"
    assert rows(query) == [("a", True, 60, 0, True)]
    assert ("aspirin",) in rows("select variable from results.characteristics")


def test_a_column_named_like_the_cohorts_is_refused(tmp_path):
    people = "person_id,sex,birth_date,age\na,F,1950-01-01,99\nb,M,1950-01-01,98"
    with pytest.raises(CrcriskError, match="table of people has a column 'age'"):
        load_project(tmp_path, tables=write_exam_tables(tmp_path, people))(
            "select * from surveillance.cohort"
        )
    rows = load_pooled_project(
        tmp_path / "trial", "person_id,outcome,adenoma_count,bsg_2020\na,0,1,1"
    )
    with pytest.raises(CrcriskError, match="pooled table has a column 'bsg_2020'"):
        rows("select * from surveillance.cohort")


def test_polyps_without_the_clear_exams_give_no_model(tmp_path):
    people = "person_id,sex,birth_date\na,F,1950-01-01\nb,M,1950-01-01"
    rows = load_project(tmp_path, tables=write_exam_tables(tmp_path, people))
    ((note,),) = rows("select note from results.notes where topic = 'no_model'")
    assert "Add a table of all colonoscopies" in note


def test_history_in_a_coding_of_its_own_is_refused(tmp_path):
    people = "person_id,sex,birth_date,prior_polyp\na,F,1950-01-01,1\nb,M,1950-01-01,2"
    rows = load_project(tmp_path, tables=write_exam_tables(tmp_path, people))
    with pytest.raises(CrcriskError, match=r"'prior_polyp'.*more than yes and no"):
        rows("select * from surveillance.cohort")


def test_an_empty_cohort_is_released_with_a_note(tmp_path):
    people = "person_id,sex,birth_date,hereditary_syndrome\na,F,1950-01-01,1\nb,M,1950-01-01,1"
    root = init(tmp_path / "project", tables=write_exam_tables(tmp_path, people)).root
    run(root)
    with duckdb.connect(root / "crcrisk.duckdb", read_only=True) as release:
        assert release.sql("from surveillance.cohort").fetchall() == []
        query = "select note from results.notes where study = 'surveillance' and topic = 'no_model'"
        assert "Nobody is in the cohort" in str(release.sql(query).fetchall())
