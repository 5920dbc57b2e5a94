import json

import pytest

import crcrisk
from tests.projects import write_files

CASE = '''
[given]
"records.people" = """
person_id | sex
a         | female
"""
[expect]
"symptomatic.eligibility" = """
status
no_gp_records
"""
'''
COUNT_CASE = (
    CASE.partition("[expect]")[0]
    + '[expect]\n"select count(*) as n from records.people" = "n\\n1.4"'
)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (CASE.replace("no_gp_records", "case"), "actual    no_gp_records"),
        (CASE.replace("female", "F"), "sex must be one of female, male, got 'F'"),
        (CASE.replace("| sex", "| sex | sex"), "column names must be unique"),
        (CASE.replace("records.people", "records.peple"), "Did you mean 'records.people'"),
        (CASE.replace("| female", "| female\na | male"), "No two rows may share person_id"),
        ("settings = 3" + CASE, "as a section"),
        (COUNT_CASE, "n is an integer column, got '1.4'"),
    ],
)
def test_invalid_case_fails_with_its_message(case_runner, tmp_path, case, message):
    write_files(tmp_path, {"case.toml": case})
    differences = "\n".join(case_runner.run_file(tmp_path / "case.toml").differences)
    assert message in differences
    assert "--draft" not in differences


def test_command_continues_after_an_error_and_prints_json(small_project, invoke_command, tmp_path):
    write_files(tmp_path, {"a.toml": "settings = 3", "b.toml": CASE})
    output = json.loads(
        invoke_command("test", tmp_path, "--json", project=small_project, exit_code=1)
    )
    assert (output["passed"], output["failed"]) == (1, 1)
    assert output["cases"][1] == {"case": "b.toml", "differences": []}


def test_case_supplies_or_checks_the_output_of_a_python_node(tmp_path):
    node = """
        import crcrisk

        @crcrisk.python_node(inputs=["records.people"], outputs=["custom.visits"])
        def count_visits(context):
            return {"custom.visits": context.read_table("records.people", ["person_id"]).assign(visit_count=2)}
    """
    given_output = """
        [given]
        "custom.visits" = "person_id | visit_count | first_date\\n007 | 3 | 2020-01-31\\n8 | 4 |"
        [expect]
        "custom.total" = "total | first_id\\n7 | 007"
        "select first_date + 1 as day from custom.visits where visit_count = 3" = "day\\n2020-02-01"
    """
    given_query = '[given]\n"custom.total" = "total\\n1"\n[expect]\n"custom.total" = "total\\n1"'
    crcrisk.init(tmp_path)
    write_files(
        tmp_path,
        {
            "python/visits.py": node,
            "sql/custom/total.sql": "select sum(visit_count) as total, min(person_id) as first_id from custom.visits",
            "tests/given_output.toml": given_output,
            "tests/given_query.toml": given_query,
            "tests/runs_node.toml": CASE.partition("[expect]")[0]
            + '[expect]\n"custom.total" = "total\\n2"',
        },
    )
    assert [result.differences for result in crcrisk.test(tmp_path)] == [[], [], []]
