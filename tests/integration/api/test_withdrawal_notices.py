"""`explain`, `diff` and `sql` around a withdrawal."""

import json
import shutil

import pytest

import crcrisk
from crcrisk import CrcriskError
from tests.projects import build_project, create_ukb_project, run_command, write_files


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Copies of a project at each stage after a cohort member, 9100002, withdrew.

    The release tagged `first` was made before the withdrawal.
    """
    directory = tmp_path_factory.mktemp("withdrawal")
    root = create_ukb_project(directory / "purged", {"withdrawals.txt": "9100005\n"})
    build_project(root)
    crcrisk.tag("first", root)
    write_files(root, {"ukb/withdrawals.txt": "9100005\n9100002\n"})
    shutil.copytree(root, directory / "listed", symlinks=True)
    build_project(root)
    shutil.copytree(root, directory / "rebuilt", symlinks=True)
    crcrisk.purge(root)
    return directory


@pytest.fixture
def purged_project(history):
    return history / "purged"


@pytest.mark.parametrize(("stage", "release"), [("listed", None), ("rebuilt", "first")])
@pytest.mark.parametrize("person_id", ["9100002", "9100001"])
def test_explain_refuses_a_release_that_contains_a_listed_person(
    history, stage, release, person_id
):
    with pytest.raises(CrcriskError, match="still contains people") as caught:
        crcrisk.explain(person_id, history / stage, release=release)
    assert "9100002" not in str(caught.value)


def test_rebuilt_release_lacks_only_the_listed_person(history):
    assert crcrisk.explain("9100001", history / "rebuilt").timeline
    with pytest.raises(CrcriskError, match="Nobody"):
        crcrisk.explain("9100002", history / "rebuilt")
    result = crcrisk.diff(project=history / "rebuilt")
    assert (result.count_left("symptomatic"), result.purged) == (1, [])


def test_diff_counts_the_purged_members_as_having_left(purged_project, invoke_command):
    result = crcrisk.diff("first", project=purged_project)
    assert (result.count_entered("symptomatic"), result.count_left("symptomatic")) == (0, 1)
    output = invoke_command("diff", project=purged_project)
    assert f"Release {result.before} has been purged" in output
    assert "0 entered and 1 left" in output
    assert "Nobody" not in output
    assert "9100002" not in output
    document = json.loads(invoke_command("diff", "--json", project=purged_project))
    assert document["purged"] == [result.before]
    moves = {move["study"]: (move["before"], move["people"]) for move in document["moves"]}
    assert moves == {"symptomatic": ("(purged)", 1), "screening": ("(purged)", 1)}
    assert crcrisk.diff(result.after, "first", purged_project).count_entered("symptomatic") == 1


def test_sql_warns_only_on_the_purged_release(purged_project, recwarn):
    crcrisk.sql("from results.metrics", purged_project)
    assert not recwarn.list
    with pytest.warns(UserWarning, match="has been purged"):
        crcrisk.connect(purged_project, release="first").close()
    result = run_command(
        "sql", "--quiet", "--release", "first", "--format", "text", "select 1", cwd=purged_project
    )
    assert result.stdout == "1\n"
    assert result.stderr.startswith("Warning: Release ")


def test_explain_refuses_a_purged_release(purged_project):
    with pytest.raises(CrcriskError, match="has been purged"):
        crcrisk.explain("9100001", purged_project, release="first")
