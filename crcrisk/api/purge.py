"""Removing withdrawn people from a project's older releases and from its store."""

from functools import partial
from pathlib import Path

from crcrisk.engine.release.purging import purge_releases
from crcrisk.errors import CrcriskError
from crcrisk.project.maintenance import collect_garbage, open_locked_project
from crcrisk.project.publishing import create_release_macros
from crcrisk.project.withdrawals import (
    list_releases_with_withdrawn,
    list_withdrawal_files,
    read_withdrawn_ids,
)


def purge(path: Path | str = ".") -> list[str]:
    """Remove withdrawn people from every release and from the store of the project at `path`.

    Rows are deleted by their person-id columns only. A purged release keeps its results and
    everyone else's rows, but not its views. Returns the ids of the rewritten releases.
    """
    with open_locked_project(path) as project:
        releases, targets = project.paths.releases, list_releases_with_withdrawn(project)
        if releases.get_current() in targets:
            raise CrcriskError(
                "The current release was made before these withdrawals, so its results include "
                "those people. First make a new one with `crcrisk run`, then purge."
            )
        read_ids = partial(read_withdrawn_ids, list_withdrawal_files(project))
        purge_releases(targets, read_ids, releases, project.engine, create_release_macros)
        collect_garbage(project, keep_superseded=False)
        return [release.id for release in targets]
