"""Tag a release, which exempts it from pruning."""

from pathlib import Path

from crcrisk.project.paths import ProjectPaths


def tag(
    name: str, project: Path | str = ".", *, release: str | None = None, remove: bool = False
) -> str:
    """Add the tag `name` to `release` (default: the current one), or `remove` it.

    A tagged release is never deleted. Returns the release's id.
    """
    paths = ProjectPaths.from_directory(project)
    with paths.acquire_lock():
        if remove:
            return paths.releases.remove_tag(name).id
        selected = paths.releases.find_release(release)
        paths.releases.add_tag(selected, name)
        return selected.id
