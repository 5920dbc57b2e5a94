from pathlib import Path
from typing import Annotated

import typer

from crcrisk.cli.options import CURRENT_DIRECTORY, ProjectOption, ReleaseOption


def run_command(
    directory: Annotated[Path, typer.Argument(help="A new or empty directory.")],
    project: ProjectOption = CURRENT_DIRECTORY,
    release: ReleaseOption = None,
    allow_similar_cohort: Annotated[
        bool,
        typer.Option(
            "--allow-similar-cohort",
            help="Export even if a cohort differs from an earlier export's by fewer than "
            "smallest_count people. The manifest records the override.",
        ),
    ] = False,
) -> None:
    """Write the aggregates that may leave the secure environment.

    These are the report, the tables as CSV, the figures, the model files and a manifest for the
    output checker, all under disclosure control.
    """
    from crcrisk.api.export import export
    from crcrisk.display import sanitize_text

    manifest = export(
        directory, project, release=release, allow_similar_cohort=allow_similar_cohort
    )
    print(f"Wrote {len(manifest.files)} files to {directory}, listed in manifest.json.")
    for item in manifest.withheld:
        print(sanitize_text(f"Withheld {item['name']}. {item['reason']}"))
    for item in manifest.overrides:
        print(
            f"Override recorded: the {item['study']} cohort is nearly that of release "
            f"{item['earlier_release']}, which was exported before."
        )
