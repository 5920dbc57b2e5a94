from typing import Annotated

import typer

from crcrisk.cli.options import CURRENT_DIRECTORY, JsonOption, ProjectOption, ReleaseOption
from crcrisk.display import print_json


def run_command(
    name: Annotated[
        str, typer.Argument(metavar="TABLE[.COLUMN]", help="Such as `records.people.sex`.")
    ],
    project: ProjectOption = CURRENT_DIRECTORY,
    release: ReleaseOption = None,
    depth: Annotated[
        int | None, typer.Option(min=1, help="Levels to print. Default: as many as fit 200 lines.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Trace a table or column back to input files, code lists and settings."""
    from crcrisk.api.lineage import lineage

    result = lineage(name, project, release=release)
    if as_json:
        print_json(result)
    else:
        print(result.format_text(depth))
