"""The documentation's examples run, its links resolve, and its commands exist."""

import re
import shlex
import shutil

import pytest
import typer.main

from crcrisk.cli.app import build_app, list_command_names
from tests.doc_examples import CHECKOUT, FENCE, PAGES, read_fences, read_test_mode, run_page


def format_page_id(page):
    return str(page.relative_to(CHECKOUT))


def list_anchors(page):
    headings = re.findall(r"^#+ (.+)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", list(filter(read_test_mode, PAGES)), ids=format_page_id)
def test_examples_run(page, request, tmp_path):
    directory = tmp_path / "project"
    assert read_test_mode(page) in ("demo", "empty")
    if read_test_mode(page) == "demo":
        shutil.copytree(request.getfixturevalue("released_project"), directory, symlinks=True)
    directory.mkdir(exist_ok=True)
    assert run_page(page, directory), "the page's examples print nothing"


@pytest.mark.parametrize("page", PAGES, ids=format_page_id)
def test_relative_links_resolve(page):
    broken_links = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", FENCE.sub("", page.read_text())):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken_links.append(link)
    assert broken_links == []


@pytest.fixture(scope="module")
def root_command():
    return typer.main.get_command(build_app(list_command_names()))


@pytest.mark.parametrize("page", PAGES, ids=format_page_id)
def test_shell_examples_use_existing_commands_and_options(page, root_command):
    script = "\n".join(fence.text for fence in read_fences(page) if fence.language == "sh")
    for line in re.findall(r"^crcrisk (.*)", script.replace("\\\n", " "), re.MULTILINE):
        arguments = shlex.split(
            re.sub(r'"[^"]*("|$)|\'[^\']*(\'|$)', "text", line).split("|")[0], comments=True
        )
        command = root_command
        while hasattr(command, "commands") and arguments and not arguments[0].startswith("-"):
            assert arguments[0] in command.commands, line
            command = command.commands[arguments.pop(0)]
        parameters = [*command.params, *root_command.params]
        valid_options = {
            "--help",
            *(name for p in parameters for name in (*p.opts, *p.secondary_opts)),
        }
        options = {
            argument.partition("=")[0] for argument in arguments if argument.startswith("--")
        }
        assert options <= valid_options, line
