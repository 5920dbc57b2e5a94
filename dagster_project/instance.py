"""The project's own Dagster instance, which holds the history of its runs."""

import glob
import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dagster as dg

from crcrisk.errors import CrcriskError
from crcrisk.project.paths import ProjectPaths

LOCK_TAG = "crcrisk/holds_lock"
_CONFIGURATION_FILE = "dagster.yaml"
_UNFINISHED = [
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]


def get_dagster_home(paths: ProjectPaths) -> Path:
    return paths.state_directory / "dagster"


def is_home_prepared(home: Path) -> bool:
    """Return False after a move too, because the configuration contains an absolute path."""
    file = home / _CONFIGURATION_FILE
    return file.exists() and file.read_bytes() == _format_configuration(home)


def prepare_home(paths: ProjectPaths) -> Path:
    """Create or update the instance's directory. Requires the project lock, unless prepared."""
    home = get_dagster_home(paths)
    if not home.exists():
        # A kill during the first start would otherwise leave databases without their tables.
        with paths.staging.create_temporary_directory() as temporary:
            (staged := temporary / home.name).mkdir()
            _load_instance(staged).dispose()
            staged.rename(home)
    if not is_home_prepared(home):
        paths.staging.write_file(home / _CONFIGURATION_FILE, _format_configuration(home))
    return home


def open_instance(paths: ProjectPaths) -> dg.DagsterInstance:
    return _load_instance(prepare_home(paths))


@contextmanager
def link_dagster_home(home: Path) -> Iterator[Path]:
    """Yield a value for DAGSTER_HOME under which Dagster reads the configuration in `home`.

    Dagster treats the path of `dagster.yaml` as a glob pattern. Under a directory such as
    `study [2026]` it would match nothing, and Dagster would enable its telemetry.
    """
    if glob.escape(str(home)) == str(home):
        yield home
        return
    with tempfile.TemporaryDirectory(prefix="crcrisk-") as temporary:
        if glob.escape(temporary) != temporary:
            raise CrcriskError(f"Set TMPDIR to a path without *, ? or [. It is now {temporary}.")
        (link := Path(temporary) / home.name).symlink_to(home)
        yield link


def format_lock_tag(key_prefix: Sequence[str]) -> str:
    """Return the value of `LOCK_TAG`, which differs between projects that share an instance."""
    return ".".join(["true", *key_prefix])


def fail_abandoned_runs(
    instance: dg.DagsterInstance, key_prefix: Sequence[str], own_run_id: str | None = None
) -> None:
    """Mark other runs that claim the project lock as failed. The caller must hold that lock."""
    tags = {LOCK_TAG: format_lock_tag(key_prefix)}
    for run in instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED, tags=tags)):
        if run.run_id != own_run_id:
            instance.report_run_failed(run, "The process ended before the run did.")


def _load_instance(home: Path) -> dg.DagsterInstance:
    """Pass the configuration directly, so that it does not depend on Dagster finding the file."""
    return dg.DagsterInstance.local_temp(str(home), overrides=_build_configuration(home))


def _build_configuration(home: Path) -> dict[str, Any]:
    return {
        "telemetry": {"enabled": False},
        "nux": {"enabled": False},
        # This silences the console only: the event log receives every event at any level.
        "python_logs": {"python_log_level": "CRITICAL"},
        "run_queue": {"dequeue_interval_seconds": 1},
        # Captured output would store whatever a library or a project's node prints.
        "compute_logs": {
            "module": "dagster._core.storage.noop_compute_log_manager",
            "class": "NoOpComputeLogManager",
        },
        "event_log_storage": {
            "module": "dagster_project.event_log",
            "class": "PooledEventLog",
            "config": {"base_dir": str(home / "events")},
        },
    }


def _format_configuration(home: Path) -> bytes:
    """JSON is valid YAML."""
    return json.dumps(_build_configuration(home), indent=2, ensure_ascii=False).encode()
