import json
import shutil

import pytest

import crcrisk
from tests.projects import replace_in_file, run_command


@pytest.fixture
def project(small_project, tmp_path):
    return shutil.copytree(small_project, tmp_path / "project", symlinks=True)


def test_status_of_a_current_project(small_project, invoke_command):
    assert invoke_command("status", project=small_project) == "Everything is up to date.\n"
    arguments = ("run", "--dry-run", "--json", "--force", "--select", "custom.*")
    document = json.loads(invoke_command(*arguments, project=small_project))
    assert document["stale_tables"] == [
        {"table": "custom.counts", "state": "stale", "cause": "forced"}
    ]


def test_status_and_dry_run_list_what_the_run_builds(project, invoke_command):
    replace_in_file(project / "sql/custom/counts.sql", "count(*)", "count(*) + 1")
    output = invoke_command("status", project=project)
    assert invoke_command("run", "--dry-run", project=project) == output
    assert "query or engine changed" in output
    assert output.endswith("2 stale.\n")
    assert [item.table for item in crcrisk.status(project).stale_tables] == [
        "custom.counts",
        "release",
    ]

    result = run_command("run", "--json", "--quiet", cwd=project)
    assert (result.returncode, result.stderr) == (0, "")
    document = json.loads(result.stdout)
    assert (document["built_tables"], document["released"]) == (["custom.counts"], True)
    assert json.loads(invoke_command("status", "--json", project=project)) == {
        "stale_tables": [],
        "release": document["release"],
    }
    assert crcrisk.diff(project=project).inputs == [
        {"input": "query: custom.counts", "change": "changed"}
    ]


def test_force_rebuilds_only_the_selection(project, invoke_command):
    assert invoke_command("run", "--select", "custom.counts", project=project).startswith(
        "Nothing to rebuild."
    )
    output = invoke_command("run", "--select", "custom.counts+", "--force", project=project)
    assert output.startswith("Built 1 table. No release was made")
