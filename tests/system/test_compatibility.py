"""A project, release and model file written by the first release keep working.

The released commit is exported from git and run in a subprocess, so the stored files are real.
"""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import crcrisk
from tests.projects import replace_in_file, run_command

pytestmark = pytest.mark.system
CHECKOUT = Path(__file__).parents[2]
RELEASED_COMMIT = "d5b6b24"
MODEL = "models/symptomatic_final.json"
# With named predictors, this small simulation still fits a model.
PERSON_COUNT = 5_000
MODEL_SETTINGS = """[symptomatic.model]
predictors = ["age", "sex", "bmi", "rectal_bleeding", "score"]
min_training_cases = 5
optimism_resamples = 0
"""
DESCRIBE_INTERFACE = """
import inspect, json, pkgutil, crcrisk, crcrisk.cli.commands, typer.main
from annotationlib import Format
from crcrisk.cli.app import build_app
functions = [name for name in crcrisk.__all__ if inspect.isfunction(getattr(crcrisk, name))]
names = [module.name for module in pkgutil.iter_modules(crcrisk.cli.commands.__path__)]
commands = typer.main.get_command(build_app(names)).commands
print(json.dumps({
    "functions": {
        name: list(inspect.signature(getattr(crcrisk, name), annotation_format=Format.STRING).parameters)
        for name in functions
    },
    "options": {
        name: [option for parameter in command.params for option in parameter.opts if option[0] == "-"]
        for name, command in commands.items()
    },
}))
"""


def run_python(source_directory, *arguments, cwd):
    result = subprocess.run(
        [sys.executable, "-P", *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": str(source_directory)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def released_source(tmp_path_factory):
    directory = tmp_path_factory.mktemp("released_source")
    archive = subprocess.check_output(["git", "archive", RELEASED_COMMIT], cwd=CHECKOUT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(directory)
    return directory


@pytest.fixture(scope="module")
def old_project(released_source, tmp_path_factory):
    """A project that the released commit built, with a tagged release and its own predictions."""
    root = crcrisk.simulate_biobank(
        tmp_path_factory.mktemp("old") / "project", people=PERSON_COUNT, events_per_person=3
    )
    (root / "crcrisk.toml").unlink()
    script = """
import crcrisk, pathlib, sys
crcrisk.init(".", ukb="data/ukb", tables="data/tables", genotypes=["data/genotypes"],
             scores=["data/scores/simulated_crc.txt"])
settings = pathlib.Path("crcrisk.toml")
settings.write_text(settings.read_text().replace("[symptomatic.model]\\n", sys.argv[1]))
crcrisk.run()
crcrisk.tag("paper")
crcrisk.sql("from symptomatic.cohort").to_csv("../cohort.csv", index=False)
crcrisk.predict(sys.argv[2], "../cohort.csv", "../risks.csv")
"""
    run_python(released_source, "-c", script, MODEL_SETTINGS, MODEL, cwd=root)
    shutil.copy(root / MODEL, root.parent / "model.json")
    return root


@pytest.fixture(scope="module")
def upgraded_project(old_project, tmp_path_factory):
    root = shutil.copytree(old_project, tmp_path_factory.mktemp("new") / "project", symlinks=True)
    crcrisk.run(root)
    return root


def test_a_model_file_gives_the_same_risks(old_project):
    directory = old_project.parent
    crcrisk.predict(directory / "model.json", directory / "cohort.csv", directory / "actual.csv")
    actual, expected = (pd.read_csv(directory / name) for name in ("actual.csv", "risks.csv"))
    assert len(expected) > 100
    np.testing.assert_allclose(actual["risk"], expected["risk"], rtol=1e-12)


def test_every_command_reads_an_old_release(old_project, tmp_path):
    person_id = pd.read_csv(old_project.parent / "cohort.csv", dtype=str)["person_id"][0]
    commands = {
        "short_follow_up": ["sql", "from symptomatic.attrition"],
        "rectal_bleeding": ["explain", person_id],
        "symptomatic.features": ["lineage", "symptomatic.cohort.rectal_bleeding"],
        "paper": ["tag"],
        "": ["export", tmp_path / "export"],
    }
    for expected, arguments in commands.items():
        result = run_command(*arguments, cwd=old_project)
        assert result.returncode == 0, result.stderr
        assert expected in result.stdout
    metrics = pd.read_csv(tmp_path / "export" / "tables" / "results.metrics.csv")
    assert ("symptomatic", "final", "auc") in metrics.set_index(["study", "model", "metric"]).index
    assert "AUC" in (tmp_path / "export" / "report.html").read_text()


def test_a_run_retains_the_released_tables_and_columns(upgraded_project):
    query = (
        "select table_schema || '.' || table_name || '.' || column_name as name "
        "from information_schema.columns"
    )
    old, new = (
        set(crcrisk.sql(query, upgraded_project, release=release)["name"])
        for release in ("paper", None)
    )
    assert sorted(old - new) == []
    assert run_command("diff", "paper", cwd=upgraded_project).returncode == 0


def test_purge_removes_one_person_from_an_old_release(upgraded_project):
    query = "select person_id from records.people order by all"
    before = crcrisk.sql(query, upgraded_project, release="paper")["person_id"].tolist()
    withdrawals = upgraded_project / "data" / "ukb" / "withdrawals.txt"
    replace_in_file(withdrawals, "\n", f"\n{before[0]}\n")
    crcrisk.run(upgraded_project)
    crcrisk.purge(upgraded_project)
    assert crcrisk.sql(query, upgraded_project, release="paper")["person_id"].tolist() == before[1:]


def test_every_released_setting_is_accepted(old_project, tmp_path):
    root = shutil.copytree(old_project, tmp_path / "project", symlinks=True)
    text = (root / "crcrisk.toml").read_text().replace(MODEL_SETTINGS, "[symptomatic.model]\n")
    text = re.sub(r"^# (\w+ = (?!\.\.\.)|\[[\w.]+\]$)", r"\1", text, flags=re.MULTILINE)
    assert len(tomllib.loads(text)["symptomatic"]["model"]) > 10
    (root / "crcrisk.toml").write_text(text)
    result = run_command("run", "--select=settings.symptomatic", cwd=root)
    assert result.returncode == 0, result.stderr


def test_functions_retain_their_parameters_and_commands_their_options(released_source, tmp_path):
    old, new = (
        json.loads(run_python(source, "-c", DESCRIBE_INTERFACE, cwd=tmp_path))
        for source in (released_source, CHECKOUT)
    )
    assert len(old["options"]) > 15
    # No page of the released manual shows these two parameters.
    old["functions"]["score"].remove("split")
    old["functions"]["score_to_file"].remove("extras")
    for name, parameters in old["functions"].items():
        assert [item for item in new["functions"][name] if item in parameters] == parameters, name
    for name, options in old["options"].items():
        assert set(options) <= set(new["options"][name]), name


def test_documented_import_paths_exist(released_source):
    pages = "".join(path.read_text() for path in released_source.glob("docs/*.md"))
    targets = re.findall(r"from (crcrisk[\w.]+) import (\w+)", pages)
    targets += re.findall(r"`(crcrisk\.\w+\.\w+)\.(\w+)`", pages)
    assert len(targets) >= 7
    for module_name, name in targets:
        assert getattr(import_module(module_name), name).__module__ == module_name
