"""Refreshing a project: what is rebuilt, what is released, and what is kept."""

import shutil

import duckdb
import pytest

import crcrisk
from crcrisk.errors import CrcriskError
from crcrisk.project.paths import ProjectPaths
from crcrisk.project.project import Project
from crcrisk.project.withdrawals import list_releases_with_withdrawn
from tests.integration.engine.conftest import CASES
from tests.projects import (
    build_project,
    read_release_tables,
    replace_in_file,
    write_files,
)


def list_stale(root):
    project = Project(root)
    return {node.name for node in project.list_stale_nodes(project.graph.nodes)}


def get_current_release(root):
    return ProjectPaths.from_directory(root).releases.find_release()


def read_statuses(root):
    return crcrisk.sql("select status from symptomatic.eligibility order by person_id", root)[
        "status"
    ].tolist()


def test_too_few_cases_release_the_cohort_and_say_why(built_project):
    assert read_statuses(built_project) == ["case", "control", "control", "control"]
    assert (
        "too few"
        in crcrisk.sql("from results.notes where topic = 'no_model'", built_project)["note"][0]
    )
    assert (built_project / "crcrisk.duckdb").readlink().parts[0] == "releases"
    assert (built_project / "crcrisk.duckdb").stat().st_mode & 0o777 == 0o444


def test_each_edit_rebuilds_only_its_descendants_and_equals_a_clean_build(root, tmp_path):
    loaders = {
        "ukb.participants",
        "ukb.gp_clinical",
        "ukb.hesin",
        "genetics.scores",
        "codelists.codes",
    }
    edits = [
        ("sql/custom/cases.sql", "= 1", "= 0", set(), "custom.cases", "symptomatic.cohort"),
        ("crcrisk.toml", "# minimum_age = 40", "minimum_age = 51", set(), "symptomatic.cohort", "phenotypes.events"),
        ("ukb/gp_clinical.csv", "01/01/2010", "01/07/2010", {"ukb.gp_clinical"}, "phenotypes.events", "codelists.codes"),
    ]  # fmt: skip
    for name, old, new, reloaded, rebuilt, unaffected in edits:
        original = (root / name).read_text()
        replace_in_file(root / name, old, new)
        assert list_stale(root) & loaders == reloaded
        assert rebuilt in list_stale(root)
        assert unaffected not in list_stale(root)
        (root / name).write_text(original)
    write_files(root, {"sql/codelists/change_in_bowel_habit.csv": "system,code\nread2,19F..\n"})
    assert list_stale(root) & loaders == {"codelists.codes"}
    assert "records.people" not in list_stale(root)
    for name, old, new, *_ in edits:
        replace_in_file(root / name, old, new)
    build_project(root)
    assert read_statuses(root) == ["prior_crc", "no_symptom", "control", "no_symptom"]

    clean_root = shutil.copytree(
        root,
        tmp_path / "clean_root",
        ignore=shutil.ignore_patterns(".crcrisk", "releases", "*.duckdb"),
    )
    build_project(clean_root)
    assert read_release_tables(get_current_release(clean_root)) == read_release_tables(
        get_current_release(root)
    )

    difference = crcrisk.diff(project=root)
    changes = {row["input"]: row["change"] for row in difference.inputs}
    assert changes["setting: symptomatic.minimum_age"] == "40 -> 51"
    assert (
        changes["gp_clinical: ukb/gp_clinical.csv"] == changes["query: custom.cases"] == "changed"
    )
    assert changes["code list: change_in_bowel_habit"].startswith("1 codes added")
    assert (difference.count_entered("symptomatic"), difference.count_left("symptomatic")) == (0, 3)
    assert {(m["before"], m["after"], m["people"]) for m in difference.moves} == {
        ("case", "prior_crc", 1),
        ("control", "no_symptom", 2),
    }


def test_comments_make_releases_but_rebuild_nothing_and_tagged_ones_are_kept(root):
    first = crcrisk.tag("paper", root)
    with duckdb.connect(root / "crcrisk.duckdb", read_only=True) as reader:
        for number in range(4):
            write_files(root, {"sql/custom/cases.sql": CASES.replace("Cases.", f"Draft {number}.")})
            assert build_project(root) == set()
        comment = "select comment from duckdb_tables() where table_name = 'cases'"
        assert reader.sql(comment).fetchall() == [("Cases.",)]
    assert crcrisk.sql(comment, root)["comment"][0] == "Draft 3."
    assert [
        release.manifest.sequence
        for release in ProjectPaths.from_directory(root).releases.list_releases()
    ] == [
        1,
        3,
        4,
        5,
    ]
    assert ProjectPaths.from_directory(root).releases.find_release("paper").id == first
    with pytest.raises(CrcriskError, match="has the tag"):
        crcrisk.tag("paper", root)


def test_a_moved_project_works_again_without_a_rebuild(root):
    build_project(root)
    moved = root.rename(root.with_name("moved"))
    assert build_project(moved) == set()
    assert len(crcrisk.sql("from records.events", moved)) == 5
    described = "from duckdb_columns() where table_name = 'gp_clinical' and comment is not null"
    assert len(crcrisk.sql(described, moved)) == len(
        Project(moved).graph.tables["ukb.gp_clinical"].columns
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("sql/checks/nobody.sql", "from symptomatic.cohort"),
        ("ukb/gp_clinical.csv", "eid,event_dt,read_2\n9100001,01/01/20"),
    ],
)
def test_a_failure_leaves_the_last_release(root, name, content):
    before = get_current_release(root).id
    write_files(root, {name: content})
    with pytest.raises(CrcriskError):
        build_project(root)
    assert get_current_release(root).id == before
    assert len(crcrisk.sql("from records.events", root)) == 5
    assert len(crcrisk.sql("from ukb.participants", root, draft=True)) == 4


def test_purge_removes_the_withdrawn_from_older_releases_and_the_store(root):
    tagged = crcrisk.tag("paper", root)
    write_files(root, {"ukb/withdrawals.txt": "9100005\n9100002\n"})
    with pytest.raises(CrcriskError, match="First make a new one"):
        crcrisk.purge(root)
    build_project(root)
    assert [release.id for release in list_releases_with_withdrawn(Project(root))] == [tagged]
    assert crcrisk.purge(root) == [tagged]
    assert crcrisk.purge(root) == []

    old = ProjectPaths.from_directory(root).releases.find_release("paper")
    with old.connect() as connection:
        assert connection.sql("select count(*) from symptomatic.cohort").fetchall() == [(3,)]
        assert connection.sql("select min(remaining) from symptomatic.attrition").fetchall() == [
            (4,)
        ]
    assert b"9100002" not in old.database.read_bytes()
    for path in (root / ".crcrisk").rglob("*.parquet"):
        assert "9100002" not in str(duckdb.read_parquet(str(path).replace("[", "[[]")).fetchall())


def test_no_model_is_fitted_on_gp_outcomes_alone(root):
    replace_in_file(root / "ukb/participants.csv", "2010-06-01,C187", ",")
    build_project(root)
    note = crcrisk.sql("from results.notes where topic = 'no_model'", root)["note"][0]
    assert "GP records alone" in note


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("# minimum_age = 40", "minimun_age = 50", "Did you mean 'symptomatic.minimum_age'"),
        ("# minimum_age = 40", "minimum_age = -1", "symptomatic.minimum_age: .*greater"),
        ("# minimum_age = 40", "minimum_age = ", "not valid TOML.*line"),
        ('# design = "prospective"', 'design = "papr"', "one of prospective, paper, got 'papr'"),
        ("# more_candidates = []", 'more_candidates = ["centr"]', "Did you mean 'centre'"),
        ("# symptoms = [", 'symptoms = ["abdominal_pian", ', "must be a code list"),
        ("ukb/gp_clinical.csv", "ukb/gone.csv", "gone.csv does not exist"),
    ],
)
def test_a_bad_setting_is_named(root, old, new, message):
    replace_in_file(root / "crcrisk.toml", old, new)
    with pytest.raises(CrcriskError, match=message):
        build_project(root)


def test_every_commented_setting_is_its_default(root):
    before = Project(root).settings
    lines = (root / "crcrisk.toml").read_text().splitlines()
    active = [line.removeprefix("# ") for line in lines if not line.endswith("= ...")]
    (root / "crcrisk.toml").write_text("\n".join(active))
    assert Project(root).settings == before
