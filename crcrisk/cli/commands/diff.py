from typing import Annotated

import typer

from crcrisk.cli.options import CURRENT_DIRECTORY, JsonOption, ProjectOption
from crcrisk.display import print_json


def run_command(
    before: Annotated[
        str | None, typer.Argument(help="A tag or id. Default: the previous release.")
    ] = None,
    after: Annotated[
        str | None, typer.Argument(help="A tag or id. Default: the current release.")
    ] = None,
    project: ProjectOption = CURRENT_DIRECTORY,
    as_json: JsonOption = False,
) -> None:
    """Compare two releases: their inputs, cohort membership and estimates."""
    from crcrisk.api.diff import diff

    (print_json if as_json else print)(diff(before, after, project))
