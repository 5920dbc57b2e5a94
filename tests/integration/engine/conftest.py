import os
import shutil

import pytest
from filelock import FileLock

import crcrisk
from tests.projects import create_ukb_project, write_files

CASES = "-- Cases.\n-- key: person_id\nselect person_id from symptomatic.cohort where outcome = 1\n"
FILES = {
    "sql/custom/cases.sql": CASES,
    "sql/custom/case_count.sql": "select count(*) as n from custom.cases\n",
}


@pytest.fixture(scope="session")
def built_project(tmp_path_factory):
    """A project of five people that Dagster has run. Tests must not change it."""
    base = tmp_path_factory.getbasetemp()
    root = (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / "five_people"
    with FileLock(root.with_suffix(".lock")):
        if not root.exists():
            create_ukb_project(root, {"withdrawals.txt": "9100005\n"})
            write_files(root, FILES)
        crcrisk.run(root)
    return root


@pytest.fixture
def root(built_project, tmp_path):
    """A copy of `built_project`, under a name with quoting, partition and glob characters."""
    return shutil.copytree(built_project, tmp_path / "it's a=b [copy]", symlinks=True)
