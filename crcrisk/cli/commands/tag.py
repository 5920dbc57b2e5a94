from typing import Annotated

import typer

from crcrisk.cli.options import CURRENT_DIRECTORY, ProjectOption, ReleaseOption
from crcrisk.display import print_table
from crcrisk.errors import CrcriskError


def run_command(
    name: Annotated[
        str | None, typer.Argument(help="The tag. If omitted, the releases are listed.")
    ] = None,
    project: ProjectOption = CURRENT_DIRECTORY,
    release: ReleaseOption = None,
    remove: Annotated[bool, typer.Option("--remove", help="Remove the tag.")] = False,
) -> None:
    """Tag a release so that it is never deleted, or list the releases."""
    from crcrisk.api.tag import tag
    from crcrisk.project.paths import ProjectPaths

    if name:
        release_id = tag(name, project, release=release, remove=remove)
        print(f"Release {release_id} is {'no longer tagged' if remove else 'kept as'} {name}.")
        return
    if remove or release:
        raise CrcriskError("--remove and --release need a tag name, as in `crcrisk tag paper`.")
    releases = ProjectPaths.from_directory(project).releases
    current = releases.find_release()
    rows = [
        (
            item.id,
            ", ".join(item.manifest.tags),
            "current" if item == current else "purged" if item.manifest.purged else "",
        )
        for item in releases.list_releases()
    ]
    print_table(["Release", "Tags", "State"], rows, "<<<")
