"""Parse the documentation's code fences and execute them.

A page that contains `<!-- test: demo -->` runs in a copy of the demo project, and one that contains
`<!-- test: empty -->` in an empty directory. A fence's info string decides what happens:

    LANGUAGE title="PATH"   writes the file
    toml section="A.B"      merges its keys into that table of crcrisk.toml
    toml title="crcrisk.toml", or "DIRECTORY/crcrisk.toml"   merges into that file
    sh, python, sql         is executed; SQL runs on the release
    text output             each line must occur in the previous fence's output; `...` is a wildcard
    LANGUAGE skip           is ignored, like any other language
"""

import contextlib
import io
import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import tomlkit

import crcrisk

CHECKOUT = Path(__file__).parents[1]
PAGES = sorted([CHECKOUT / "README.md", *(CHECKOUT / "docs").rglob("*.md")])
FENCE = re.compile(r"^```(\w*)([^\n]*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Fence:
    language: str
    attributes: dict
    text: str


def read_fences(page):
    return [
        Fence(language, dict(item.partition("=")[::2] for item in shlex.split(info)), text)
        for language, info, text in FENCE.findall(page.read_text())
    ]


def read_test_mode(page):
    match = re.search(r"<!-- test: (\w+) -->", page.read_text())
    return match and match[1]


def run_page(page, directory, scripts_directory=Path(sys.executable).parent):
    """Execute the fences of `page` in `directory`, and return their combined output."""
    outputs, namespace = [], {}
    for fence in read_fences(page):
        if "output" in fence.attributes:
            assert_lines_occur(fence.text, outputs[-1])
        elif "skip" not in fence.attributes:
            outputs.append(run_fence(fence, directory, scripts_directory, namespace))
    return "".join(outputs)


def run_fence(fence, directory, scripts_directory, namespace):
    title, section = fence.attributes.get("title", ""), fence.attributes.get("section")
    if section is not None or title.endswith("crcrisk.toml"):
        text = f"[{section}]\n{fence.text}" if section else fence.text
        path = directory / (title or "crcrisk.toml")
        settings = tomlkit.parse(path.read_text()).unwrap() if path.exists() else {}
        path.write_text(tomlkit.dumps(merge_tables(settings, tomlkit.parse(text).unwrap())))
    elif title:
        (directory / title).parent.mkdir(parents=True, exist_ok=True)
        (directory / title).write_text(fence.text)
    elif fence.language == "sh":
        environment = os.environ | {"PATH": f"{scripts_directory}:{os.environ['PATH']}"}
        command = ["bash", "-e", "-o", "pipefail", "-c", fence.text]
        result = subprocess.run(
            command, cwd=directory, env=environment, capture_output=True, text=True, check=False
        )
        assert result.returncode == 0, f"{fence.text}\n{result.stdout}\n{result.stderr}"
        return result.stdout
    elif fence.language == "python":
        with contextlib.chdir(directory), contextlib.redirect_stdout(io.StringIO()) as output:
            exec(fence.text, namespace)
        return output.getvalue()
    elif fence.language == "sql":
        queries = filter(str.strip, re.split(r";$", fence.text, flags=re.MULTILINE))
        return "\n".join(crcrisk.sql(query, directory).to_string() for query in queries)
    return ""


def merge_tables(base, overrides):
    return base | {
        key: merge_tables(base.get(key, {}), value) if isinstance(value, dict) else value
        for key, value in overrides.items()
    }


def assert_lines_occur(expected, actual):
    for line in expected.splitlines():
        pattern = r"\s+".join(map(re.escape, line.split())).replace(re.escape("..."), ".*")
        assert re.search(pattern, actual), f"{line!r} is not in:\n{actual}"
