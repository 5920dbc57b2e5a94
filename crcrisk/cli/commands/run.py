from typing import Annotated, Literal

import typer

from crcrisk import progress
from crcrisk.cli.options import CURRENT_DIRECTORY, JsonOption, ProjectOption, SelectOption
from crcrisk.display import print_json


def run_command(
    project: ProjectOption = CURRENT_DIRECTORY,
    select: SelectOption = None,
    engine: Annotated[
        Literal["duckdb", "spark"] | None,
        typer.Option(help="The query engine. Default: the one in crcrisk.toml."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Rebuild the selected tables even if they are current.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List what would be built and why, and build nothing.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Build the stale tables, check them and publish a release.

    With `--select`, no release is published.
    """
    if dry_run:
        from crcrisk.api.status import status

        (print_json if as_json else print)(status(project, select or (), engine, force=force))
        return
    from crcrisk.api.run import run

    result = run(project, select or (), engine, force=force)
    table_count = len(result.built_tables)
    built = (
        f"Built {table_count} table{'s' * (table_count > 1)}."
        if table_count
        else "Nothing to rebuild."
    )
    if as_json:
        print_json(result)
    elif result.released:
        if progress.is_enabled():
            from crcrisk.cli.summary import print_summary

            print_summary(project)
            print()
        print(f"{built} Release {result.release} is now crcrisk.duckdb.")
    elif result.release:
        print(f"{built} Release {result.release} is up to date.")
    else:
        print(f"{built} No release was made: query the tables with `crcrisk sql --draft`.")
    if result.releases_with_withdrawn and not as_json:
        print(
            "Older releases still hold people who have since withdrawn: "
            f"{', '.join(result.releases_with_withdrawn)}. `crcrisk purge` removes them."
        )
