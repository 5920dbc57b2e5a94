"""Run a project, or simulate and run the demo."""

from collections.abc import Sequence
from pathlib import Path

from crcrisk.project.settings import EngineName
from crcrisk.simulate import defaults
from dagster_project.runner import RunResult, run_refresh


def run(
    project: Path | str = ".",
    select: Sequence[str] = (),
    engine: EngineName | None = None,
    force: bool = False,
) -> RunResult:
    """Build the stale tables of `project`, and publish a release.

    With `select` (`table`, `table+` or `schema.*`), only those tables and their inputs are built,
    and nothing is published. With `force`, the selected tables are computed even if up to date.
    """
    return run_refresh(project, select, engine, force)


def demo(
    directory: Path | str = "demo",
    *,
    people: int = defaults.PERSON_COUNT,
    seed: int = defaults.SEED,
) -> RunResult:
    """Simulate `people` with `seed` in `directory`, unless it has that simulation, and run it."""
    from crcrisk.simulate.biobank import simulate_biobank

    simulate_biobank(directory, people=people, seed=seed)
    return run(directory)
