"""The locations of a project's settings, store, releases and lock."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from crcrisk import progress
from crcrisk.engine.model.digest import compute_digest
from crcrisk.engine.release.releases import Releases
from crcrisk.engine.storage.staging import StagingDirectory
from crcrisk.engine.storage.store import Store
from crcrisk.errors import CrcriskError

SETTINGS_FILE = "crcrisk.toml"


@dataclass(frozen=True)
class ProjectPaths:
    root: Path

    @classmethod
    def from_directory(cls, path: Path | str) -> Self:
        root = Path(path).expanduser().resolve()
        if not (root / SETTINGS_FILE).is_file():
            raise CrcriskError(
                f"{root} is not a project: it has no {SETTINGS_FILE}. Go to one or name it with "
                "--project. `crcrisk init` or `crcrisk demo` makes one."
            )
        return cls(root)

    @property
    def settings_file(self) -> Path:
        return self.root / SETTINGS_FILE

    @property
    def state_directory(self) -> Path:
        return self.root / ".crcrisk"

    @property
    def run_marker(self) -> Path:
        """A file that is touched after each run that may have changed the assets' versions."""
        return self.state_directory / "last_run"

    @property
    def staging(self) -> StagingDirectory:
        return StagingDirectory(self.state_directory / "scratch")

    @cached_property
    def store(self) -> Store:
        """Located without validating the settings, because acquiring the lock needs it first."""
        engine = read_toml(self.settings_file).get("engine")
        location = engine.get("store") if isinstance(engine, dict) else None
        if not (location and isinstance(location, str)):
            return Store(self.state_directory / "store")
        # A run deletes unreferenced entries, so projects that share `store` get a directory each.
        name = f"{self.root.name}-{compute_digest(self.root)}"
        return Store(self.root / Path(location).expanduser() / name)

    @property
    def releases(self) -> Releases:
        return Releases(self.root, self.staging)

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Exclude other writers of the store and the releases. A killed process releases it."""
        from filelock import FileLock, Timeout

        self.state_directory.mkdir(exist_ok=True)
        lock = FileLock(self.state_directory / "lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            progress.log_info("Waiting for another run of this project to finish.")
            lock.acquire()
        try:
            self.staging.clear_contents()
            self.store.prepare_directories()
            yield
        finally:
            lock.release()


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig", errors="replace"))
    except tomllib.TOMLDecodeError as error:
        raise CrcriskError(f"{path} is not valid TOML: {error}.") from None
