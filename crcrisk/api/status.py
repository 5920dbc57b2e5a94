"""List what the next run would build, without building it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from crcrisk.display import format_table
from crcrisk.project.project import RELEASE_NODE, Project
from crcrisk.project.settings import EngineName
from crcrisk.project.status import StaleTable, list_stale_tables


@dataclass(frozen=True, repr=False)
class ProjectStatus:
    """A project's stale tables. It prints as `crcrisk status` does."""

    stale_tables: list[StaleTable]
    """In build order: `table` (or `release`), `state` (stale or failed) and `cause`."""
    release: str | None
    """The current release's id, or None if there is none."""

    def __repr__(self) -> str:
        if not self.stale_tables:
            return "Everything is up to date."
        rows = [(item.table, item.state, item.cause) for item in self.stale_tables]
        states = Counter(item.state for item in self.stale_tables)
        totals = ", ".join(f"{count:,} {state}" for state, count in sorted(states.items()))
        return f"{format_table(['Table', 'State', 'Cause'], rows, '<<<')}\n\n{totals}."


def status(
    project: Path | str = ".",
    select: Sequence[str] = (),
    engine: EngineName | None = None,
    force: bool = False,
) -> ProjectStatus:
    """List what `run` would update with the same arguments, each with its cause. Nothing is built.

    A table whose inputs turn out to be unchanged in content is listed, but `run` will reuse it.
    """
    loaded = Project(project, engine)
    stale = {item.table: item for item in list_stale_tables(loaded, select)}
    order = [*(table.name for node in loaded.graph.nodes for table in node.tables), RELEASE_NODE]
    if force:
        for table in loaded.graph.select_tables(select) if select else order:
            stale.setdefault(table, StaleTable(table, "stale", "forced"))
    current = loaded.paths.releases.get_current()
    in_order = [stale[table] for table in order if table in stale]
    return ProjectStatus(in_order, current.id if current else None)
