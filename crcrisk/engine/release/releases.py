"""A project's releases: their manifests, tags, retention and the link to the current one."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

import duckdb

from crcrisk.engine.sql.database import Connection, open_connection
from crcrisk.engine.sql.quoting import quote_literal
from crcrisk.engine.storage.staging import StagingDirectory
from crcrisk.engine.storage.store import FORMAT_VERSION, require_known_format
from crcrisk.errors import CrcriskError, suggest_name

DATABASE_NAME = "crcrisk.duckdb"
RETAINED_RELEASE_COUNT = 3
_MANIFEST_NAME = "manifest.json"
_TAG = re.compile(r"[A-Za-z][\w.-]*")
# Format 1 had no declarations. Its only other id column that is not a copy was this one.
_FORMAT_1_PERSON_ID_COLUMNS = {"genetics.relatives": ["relative_id"]}


@dataclass
class Manifest:
    digest: str
    """Equal for releases with the same content."""
    sequence: int
    store: str
    """The store's absolute path, as the release's views contain it."""
    entries: list[str]
    """The store entries that the release was made from."""
    store_views: dict[str, str]
    """The directory of each view on the store, relative to the store."""
    signatures: list[str]
    """The signatures of the input files."""
    tags: list[str] = field(default_factory=list)
    purged: bool = False
    person_id_columns: dict[str, list[str]] = field(default_factory=dict)
    """By table, the declared person-id columns other than `person_id`."""
    format: int = FORMAT_VERSION


@dataclass(frozen=True)
class Release:
    directory: Path
    manifest: Manifest

    @property
    def id(self) -> str:
        return self.directory.name

    @property
    def database(self) -> Path:
        return self.directory / DATABASE_NAME

    def connect(self) -> Connection:
        try:
            return open_connection(self.database, read_only=True)
        except duckdb.ConnectionException:
            # The caller's process has the file open with other settings, as in a notebook.
            connection = open_connection()
            path = quote_literal(self.database)
            connection.execute(f"attach {path} as crcrisk (read_only); use crcrisk")
            return connection


class Releases:
    def __init__(self, root: Path, staging: StagingDirectory) -> None:
        self.staging = staging
        self.directory = root / "releases"
        self.link = root / DATABASE_NAME

    def list_releases(self) -> list[Release]:
        """Return all releases, oldest first."""
        releases = [_read_release(path) for path in self.directory.glob(f"*/{_MANIFEST_NAME}")]
        return sorted(releases, key=lambda release: release.manifest.sequence)

    def get_current(self) -> Release | None:
        current_id = self.link.readlink().parent.name if self.link.is_symlink() else None
        return next((each for each in self.list_releases() if each.id == current_id), None)

    def find_release(self, name: str | None = None) -> Release:
        """Return the release whose tag or id prefix is `name`, by default the current one."""
        if name is None:
            if current := self.get_current():
                return current
            raise CrcriskError("This project has no release yet. Make one with `crcrisk run`.")
        releases = self.list_releases()
        matches = [release for release in releases if name in release.manifest.tags]
        matches = matches or [release for release in releases if release.id.startswith(name)]
        if len(matches) == 1:
            return matches[0]
        names = [label for release in releases for label in (release.id, *release.manifest.tags)]
        raise CrcriskError(
            f"'{name}' does not name one release. There are: {', '.join(names) or 'none'}."
            + suggest_name(name, names)
        )

    def save_manifest(self, release: Release) -> None:
        text = json.dumps(asdict(release.manifest), indent=1)
        self.staging.write_file(release.directory / _MANIFEST_NAME, text.encode())

    def make_current(self, release: Release) -> None:
        with self.staging.create_temporary_directory() as temporary:
            (temporary / DATABASE_NAME).symlink_to(release.database.relative_to(self.link.parent))
            (temporary / DATABASE_NAME).replace(self.link)

    def add_tag(self, release: Release, tag: str) -> None:
        if not _TAG.fullmatch(tag):
            raise CrcriskError(
                f"'{tag}' can't be a tag. Start with a letter, and use only letters, digits, "
                "'.', '-' and '_'."
            )
        for other in self.list_releases():
            if tag in other.manifest.tags and other.id != release.id:
                raise CrcriskError(
                    f"Release {other.id} has the tag '{tag}' already. Choose another, or free it "
                    f"with `crcrisk tag --remove {tag}`."
                )
        release.manifest.tags = sorted({*release.manifest.tags, tag})
        self.save_manifest(release)

    def remove_tag(self, tag: str) -> Release:
        release = self.find_release(tag)
        release.manifest.tags = [other for other in release.manifest.tags if other != tag]
        self.save_manifest(release)
        return release

    def prune_releases(self) -> list[Release]:
        """Delete all but the latest, current and tagged releases, and return the retained ones."""
        releases, current = self.list_releases(), self.get_current()
        retained = []
        for release in releases:
            is_recent = release in releases[-RETAINED_RELEASE_COUNT:]
            if is_recent or release.manifest.tags or release == current:
                retained.append(release)
            else:
                self.staging.delete_directory(release.directory)
        return retained


def _read_release(path: Path) -> Release:
    fields = json.loads(path.read_text())
    require_known_format(fields["format"], path.parent)
    if fields["format"] == 1:
        fields |= {"person_id_columns": _FORMAT_1_PERSON_ID_COLUMNS, "format": FORMAT_VERSION}
    return Release(path.parent, Manifest(**fields))
