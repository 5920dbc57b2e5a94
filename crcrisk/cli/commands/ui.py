from typing import Annotated

import typer

from crcrisk.cli.options import CURRENT_DIRECTORY, ProjectOption


def run_command(
    project: ProjectOption = CURRENT_DIRECTORY,
    port: Annotated[int, typer.Option(min=1, max=65_535, help="The port, on 127.0.0.1.")] = 3000,
) -> None:
    """Serve Dagster's UI, and run its daemon for scheduled refreshes."""
    from crcrisk.project.project import Project
    from dagster_project.launcher import serve_ui

    serve_ui(Project(project), port)
