from pathlib import Path
from typing import Annotated

import typer

from crcrisk import progress
from crcrisk.cli.options import CURRENT_DIRECTORY, JsonOption, ProjectOption
from crcrisk.display import print_json


def run_command(
    cases: Annotated[
        list[Path] | None,
        typer.Argument(help="Case files or directories. Default: the project's `tests/`."),
    ] = None,
    project: ProjectOption = CURRENT_DIRECTORY,
    as_json: JsonOption = False,
) -> None:
    """Run test cases of synthetic rows through the project's SQL and Python nodes.

    The exit status is 1 if any case fails.
    """
    from crcrisk.testing.runner import test

    results = test(project, cases or ())
    failure_count = sum(bool(result.differences) for result in results)
    pass_count = len(results) - failure_count
    if as_json:
        print_json({"passed": pass_count, "failed": failure_count, "cases": results})
    else:
        for result in results:
            if result.differences:
                print(f"FAIL  {result.case}", *result.differences, sep="\n      ")
            elif progress.is_enabled():
                print(f"ok    {result.case}")
        print(f"{pass_count} passed, {failure_count} failed")
    raise typer.Exit(1 if failure_count else 0)
