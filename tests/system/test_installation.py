"""The product as a new user gets it: installed from a wheel or a git URL, outside the checkout."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import RELEASED_PEOPLE

pytestmark = pytest.mark.system
CHECKOUT = Path(__file__).parents[2]
UV = [sys.executable, "-m", "uv", "--quiet"]


def run_program(*command, cwd=None, **variables):
    environment = {name: value for name, value in os.environ.items() if name[:6] != "PYTHON"}
    result = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=environment | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def create_environment(directory, *requirements):
    """Install `requirements` into a new environment, and return its scripts directory."""
    run_program(*UV, "venv", "--python", sys.executable, directory)
    run_program(*UV, "pip", "install", "--python", directory, *requirements)
    return directory / "bin"


@pytest.fixture(scope="module")
def scripts_directory(tmp_path_factory):
    """The scripts of an environment with only the wheel and its declared dependencies."""
    directory = tmp_path_factory.mktemp("installed")
    run_program(*UV, "build", "--python", sys.executable, "--out-dir", directory, CHECKOUT)
    return create_environment(
        directory / "venv", "-c", CHECKOUT / "requirements.lock", *directory.glob("*.whl")
    )


@pytest.fixture(scope="module")
def demo(scripts_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("user")
    output = run_program(
        scripts_directory / "crcrisk", "demo", "--people", RELEASED_PEOPLE, cwd=directory
    )
    assert re.search(r"AUC 0\.\d+", output)
    return directory / "demo"


def test_a_wheel_runs_the_demo_and_exports_it(scripts_directory, demo, tmp_path):
    run_program(scripts_directory / "crcrisk", "export", tmp_path / "export", cwd=demo)
    assert "AUC" in (tmp_path / "export" / "report.html").read_text()


def test_a_duckdb_1_client_reads_every_table_and_macro(demo, tmp_path):
    old_scripts = create_environment(tmp_path / "venv", "duckdb<2")
    script = """
import duckdb, sys
connection = duckdb.connect(sys.argv[1], read_only=True)
for (name,) in connection.sql("select table_name from meta.builds where released").fetchall():
    connection.sql(f"select * from {name} limit 1").fetchall()
print(duckdb.__version__, connection.sql("select count(*) from records.events").fetchone()[0])
print(connection.sql("select count(*) from duckdb_functions() where schema_name = 'models'").fetchone()[0])
"""
    output = run_program(old_scripts / "python", "-c", script, demo / "crcrisk.duckdb")
    version, event_count, macro_count = output.split()
    assert version.startswith("1.")
    assert int(event_count) > 400_000
    assert int(macro_count) > 0


def test_an_install_from_git_runs_the_demo(scripts_directory, tmp_path):
    target = tmp_path / "from_git"
    pip_install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
    run_program(*pip_install, "--target", target, f"git+{CHECKOUT.as_uri()}")
    assert (target / "crcrisk" / "sql" / "codelists" / "colorectal_cancer.csv").exists()
    demo_command = [scripts_directory / "python", "-m", "crcrisk", "demo", "--people", 3_000]
    output = run_program(*demo_command, cwd=tmp_path, PYTHONPATH=str(target))
    assert "symptomatic" in output
