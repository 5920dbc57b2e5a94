"""The cohort rules, in the format of `crcrisk test`."""

from pathlib import Path

import pytest

from crcrisk.testing.case_file import read_case

CASES = sorted((Path(__file__).parents[1] / "cases").glob("*.toml"))


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_case(case_runner, path):
    differences = case_runner.run_case(read_case(path))
    assert not differences, "\n".join(differences)
