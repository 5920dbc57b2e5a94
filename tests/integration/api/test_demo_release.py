"""Properties of the demo project's release."""

import json

import pytest

import crcrisk
from crcrisk import CrcriskError
from crcrisk.engine.graph.descriptions import UNDESCRIBED
from crcrisk.project.paths import ProjectPaths


def query_value(project, query):
    return crcrisk.sql(query, project).iloc[0, 0]


def test_second_run_rebuilds_nothing(released_project):
    result = crcrisk.run(released_project)
    assert (result.built_tables, result.released) == ([], False)


def test_attrition_accounts_for_every_person(released_project):
    attrition = crcrisk.sql("from symptomatic.attrition order by step", released_project)
    cohort_size = attrition["remaining"].iloc[-1]
    assert attrition["applied"].all()
    assert cohort_size == query_value(released_project, "select count(*) from symptomatic.cohort")
    person_count = query_value(released_project, "select count(*) from records.people")
    assert attrition["excluded"].sum() + cohort_size == person_count
    statuses = crcrisk.sql("select distinct status from symptomatic.designs", released_project)
    assert set(statuses["status"]) == {*attrition["reason"], "case", "control"}


def test_every_released_table_and_column_has_a_comment(released_project):
    names = {
        "tables": "table_name",
        "views": "view_name",
        "columns": "table_name || '.' || column_name",
    }
    comments = " union all ".join(
        f"select {name} as name, comment from duckdb_{kind}() where database_name = 'crcrisk' and not internal"
        for kind, name in names.items()
    )
    missing = f"from ({comments}) where coalesce(comment, '') = '' or comment like '{UNDESCRIBED}%'"
    assert crcrisk.sql(missing, released_project)["name"].tolist() == []


def test_model_macro_reproduces_the_stored_predictions(released_project):
    model = json.loads((released_project / "models" / "symptomatic_final.json").read_text())
    arguments = ", ".join(f'"{item["name"]}" := c."{item["name"]}"' for item in model["inputs"])
    max_difference = query_value(
        released_project,
        f"select max(abs(models.symptomatic_final({arguments}) - risk)) from symptomatic.cohort as c "
        "join results.predictions using (person_id) where study = 'symptomatic' and model = 'final' and split = 'train'",
    )
    assert max_difference < 1e-12


def test_simulator_never_overwrites_a_project(released_project):
    with pytest.raises(CrcriskError, match="not empty"):
        crcrisk.simulate_biobank(released_project, people=500)
    assert ProjectPaths.from_directory(released_project).releases.get_current()
