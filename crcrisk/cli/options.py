"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

ProjectOption = Annotated[Path, typer.Option("--project", help="The project directory.")]
ReleaseOption = Annotated[
    str | None,
    typer.Option("--release", help="A release's tag or id. Default: the current release."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
SelectOption = Annotated[
    list[str] | None,
    typer.Option(
        "--select",
        metavar="TABLE",
        help="A table, `table+` to add its descendants, or `schema.*`. Inputs are included. "
        "Repeatable.",
    ),
]
PeopleOption = Annotated[
    int, typer.Option(min=100, max=5_000_000, help="The number of people to simulate.")
]
SeedOption = Annotated[int, typer.Option(min=0, help="The same seed gives the same files.")]
SamplingOption = Annotated[
    Literal["cohort", "case_control", "case-control"],
    typer.Option(metavar="cohort|case_control", help="How the people were sampled."),
]
CURRENT_DIRECTORY = Path()


def declare_column_option(help_text: str) -> object:
    """Return an option, described by `help_text`, whose value is a column name."""
    return typer.Option(metavar="COL", help=help_text)
