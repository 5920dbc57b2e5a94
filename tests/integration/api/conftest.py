import pytest
from typer.testing import CliRunner

from crcrisk.cli.app import build_app
from tests.projects import GP_CLINICAL, build_project, create_ukb_project, write_files


@pytest.fixture(scope="session")
def small_project(tmp_path_factory):
    """A released project of five people. Tests must not change it."""
    early_symptom = {"gp_clinical.csv": GP_CLINICAL + "9100005,1,01/05/2001,1969.,,,,\n"}
    root = create_ukb_project(tmp_path_factory.mktemp("small"), early_symptom)
    counts = "select sex, count(*) as People from symptomatic.cohort group by all"
    write_files(root, {"sql/custom/counts.sql": counts})
    build_project(root)
    return root


@pytest.fixture(scope="session")
def invoke_command():
    """Run a command in this process, and return its standard output."""

    def invoke(name, *arguments, project, stdin=None, exit_code=0):
        arguments = [name, *map(str, arguments), "--project", str(project)]
        result = CliRunner().invoke(build_app([name]), arguments, stdin, catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result.stdout

    return invoke
