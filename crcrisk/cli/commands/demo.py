import shlex
from pathlib import Path
from typing import Annotated

import typer

from crcrisk import progress
from crcrisk.cli.options import PeopleOption, SeedOption
from crcrisk.simulate import defaults


def run_command(
    directory: Annotated[Path, typer.Argument(help="The demo project's directory.")] = Path("demo"),
    people: PeopleOption = defaults.PERSON_COUNT,
    seed: SeedOption = defaults.SEED,
) -> None:
    """Simulate a biobank, run the studies on it, and show the results."""
    from crcrisk.api.run import demo
    from crcrisk.cli.summary import print_summary

    demo(directory, people=people, seed=seed)
    if not progress.is_enabled():
        return
    print_summary(directory)
    project = f"--project {shlex.quote(str(directory))}"
    print(
        "\nTry next:\n"
        f"  open {shlex.quote(str(directory / 'report.html'))}\n"
        f'  crcrisk sql {project} "from results.sensitivity"\n'
        f"  crcrisk ui {project}"
    )
