from typing import Annotated

import typer

from crcrisk.cli.options import CURRENT_DIRECTORY, ProjectOption, ReleaseOption


def run_command(
    person: Annotated[str, typer.Argument(help="The person's id.")],
    project: ProjectOption = CURRENT_DIRECTORY,
    release: ReleaseOption = None,
) -> None:
    """Show one person's timeline, status in each study, and risk by predictor."""
    from crcrisk.api.explain import explain

    print(explain(person, project, release=release))
