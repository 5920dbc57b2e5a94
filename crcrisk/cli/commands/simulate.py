import shlex
from pathlib import Path
from typing import Annotated

import typer

from crcrisk.cli.options import PeopleOption, SeedOption
from crcrisk.simulate import defaults


def run_command(
    directory: Annotated[Path, typer.Argument(help="A new or empty directory.")],
    people: PeopleOption = defaults.PERSON_COUNT,
    seed: SeedOption = defaults.SEED,
    events_per_person: Annotated[
        int,
        typer.Option(min=1, max=5_000, help="Mean GP rows per person. UK Biobank has about 520."),
    ] = defaults.EVENTS_PER_PERSON,
    gp_share: Annotated[
        float,
        typer.Option(min=0.05, max=1, help="The fraction with GP records. UK Biobank's is 0.46."),
    ] = defaults.GP_FRACTION,
    layout: Annotated[
        defaults.Layout,
        typer.Option(help="The file layout of the records."),
    ] = "ukb",
) -> None:
    """Create a project of simulated raw files, with known true effects."""
    from crcrisk.simulate.biobank import simulate_biobank

    simulate_biobank(
        directory,
        people=people,
        seed=seed,
        events_per_person=events_per_person,
        gp_share=gp_share,
        layout=layout,
    )
    print(f"Simulated {people:,} people. Next: crcrisk run --project {shlex.quote(str(directory))}")
