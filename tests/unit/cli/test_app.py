import os
import re
import subprocess
from importlib.metadata import version

import pytest
import typer.main
from typer.testing import CliRunner

import crcrisk
from crcrisk.cli.app import COMMAND_PANELS, build_app, list_command_names
from tests.projects import CRCRISK, run_command

APP = build_app(list_command_names())


def invoke_app(*arguments):
    return CliRunner().invoke(APP, arguments)


def test_every_public_name_loads():
    assert all(callable(getattr(crcrisk, name)) for name in crcrisk.__all__)


def test_version_is_that_of_the_distribution():
    assert crcrisk.__version__ == version("crcrisk")
    assert invoke_app("--version").stdout == f"crcrisk {crcrisk.__version__}\n"


def test_help_lists_every_command_in_order_of_use():
    names = list_command_names()
    expected = [name for panel in COMMAND_PANELS.values() for name in panel if name in names]
    assert sorted(expected) == sorted(names)
    assert re.findall(r"^\W ([a-z][\w-]*) ", invoke_app("-h").stdout, re.MULTILINE) == expected


@pytest.mark.parametrize("name", list_command_names())
def test_help_describes_every_parameter_and_shows_no_flag_type(name):
    result = invoke_app(name, "-h")
    assert result.exit_code == 0
    assert "<bool>" not in result.stdout
    assert all(parameter.help for parameter in typer.main.get_command(APP).commands[name].params)


@pytest.mark.parametrize(
    ("arguments", "suggestion"),
    [
        (["runn"], "run"),
        (["linage"], "lineage"),
        (["deploy"], None),
        (["run", "--selct"], "--select"),
        (["run", "--target"], None),
    ],
)
def test_only_a_close_name_is_suggested(arguments, suggestion):
    result = invoke_app(*arguments)
    assert result.exit_code == 2
    assert re.findall(r"Did you mean '(.*)'", result.stderr) == ([suggestion] if suggestion else [])
    assert "Possible options" not in result.stderr


@pytest.mark.parametrize(
    ("words", "expected"), [("crcrisk li", "lineage"), ("crcrisk sql --dr", "--draft")]
)
def test_bash_completion(words, expected):
    variables = {
        "_CRCRISK_COMPLETE": "complete_bash",
        "COMP_WORDS": words,
        "COMP_CWORD": str(words.count(" ")),
    }
    assert subprocess.check_output(CRCRISK, env=os.environ | variables, text=True).split() == [
        expected
    ]


def test_invalid_input_prints_one_line(tmp_path):
    result = run_command("diff", "--quiet", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert re.fullmatch(r"Error: .* is not a project.*\n", result.stderr)
