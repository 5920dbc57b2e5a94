"""Exports of one small project, before and after a person withdraws."""

import json

import pytest
from typer.testing import CliRunner

import crcrisk
from crcrisk.cli.app import build_app
from crcrisk.errors import CrcriskError
from tests.projects import write_files

PEOPLE = range(700001, 700081)
WITHDRAWN = str(PEOPLE[4])
COUNTS = (
    "select sex, count(*) as people, sum(outcome) as cases from symptomatic.cohort group by sex"
)
LABELLED = "select *, cases || ' (' || 100 * cases // people || '%)' as text from custom.counts"
NODE = """
import crcrisk


@crcrisk.python_node(
    inputs=["symptomatic.cohort"],
    outputs=[crcrisk.Table("custom.summary", "Cases by sex.", aggregate=True)],
)
def summarize_cohort(context):
    groups = context.read_table("symptomatic.cohort").groupby("sex", as_index=False)
    rows = groups.agg(people=("outcome", "size"), cases=("outcome", "sum"), oldest=("age", "max"))
    return {"custom.summary": rows.assign(text=rows["cases"].astype(str))}
"""


def create_project(directory):
    people = [f"{i},{'FM'[i % 2]},1950-06-15,2022-10-31" for i in PEOPLE]
    events = [f"{i},2012-03-01,read2,1969." for i in PEOPLE]
    events += [f"{i},2012-09-01,icd10,C187" for i in PEOPLE if i % 7 == 0]
    files = {
        "withdrawals.txt": [],
        "people.csv": ["person_id,sex,birth_date,follow_up_end", *people],
        "events.csv": ["person_id,event_date,system,code", *events],
    }
    write_files(directory / "in", {name: "\n".join(lines) + "\n" for name, lines in files.items()})
    project = directory / "project"
    crcrisk.init(project, tables=directory / "in")
    queries = {
        "sql/custom/counts.sql": f"-- Cases by sex.\n{COUNTS}",
        "sql/custom/labelled.sql": f"-- Cases by sex, as n (%).\n-- kind: aggregate\n{LABELLED}",
    }
    write_files(project, queries | {"python/summary.py": NODE})
    crcrisk.run(project)
    return project


def test_exports_around_a_withdrawal(tmp_path, without_charts):
    project, refused = create_project(tmp_path), tmp_path / "refused"
    manifest = crcrisk.export(tmp_path / "first", project)
    assert "custom.labelled.text" in [item["name"] for item in manifest.withheld]
    for name in ("labelled", "summary"):
        table = (tmp_path / f"first/tables/custom.{name}.csv").read_text().replace('"', "").split()
        assert sorted(table) == ["female,40,[REDACTED]", "male,40,[REDACTED]", "sex,people,cases"]
    assert crcrisk.export(tmp_path / "repeated", project).overrides == []

    (tmp_path / "in/withdrawals.txt").write_text(f"{WITHDRAWN}\n")
    with pytest.raises(CrcriskError, match="still contains people"):
        crcrisk.export(refused, project)

    crcrisk.run(project)
    with pytest.raises(
        CrcriskError, match="'symptomatic' differs by fewer than smallest_count = 8"
    ):
        crcrisk.export(refused, project)
    assert not refused.exists()

    arguments = [str(tmp_path / "second"), "--project", str(project), "--allow-similar-cohort"]
    result = CliRunner().invoke(build_app(["export"]), ["export", *arguments])
    assert "Override recorded" in result.output
    first, second = (
        json.loads((tmp_path / name / "manifest.json").read_text()) for name in ("first", "second")
    )
    assert {item["earlier_release"] for item in second["overrides"]} == {
        first["provenance"]["Release"]
    }

    log = (project / "export_log.jsonl").read_text()
    assert len(log.splitlines()) == 3
    assert not any(str(person) in log for person in PEOPLE)
