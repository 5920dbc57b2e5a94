"""Export a release, after checking it against withdrawals and earlier exports."""

import shutil
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from crcrisk.disclosure.export_log import (
    BUCKET_COUNT,
    LOG_NAME,
    CohortSketch,
    ExportRecord,
    append_export_record,
    find_similar_exports,
    read_export_log,
)
from crcrisk.disclosure.policy import DisclosurePolicy
from crcrisk.disclosure.rows import Rows
from crcrisk.engine.release.releases import Release
from crcrisk.engine.sql.quoting import quote_identifier, quote_table_name
from crcrisk.errors import CrcriskError
from crcrisk.project.paths import ProjectPaths, read_toml
from crcrisk.project.settings_file import parse_settings
from crcrisk.project.withdrawals import require_no_withdrawn_people
from crcrisk.report.data import read_release
from crcrisk.report.export import MANIFEST_NAME, ExportManifest, ExportWriter


def export(
    directory: Path | str,
    project: Path | str = ".",
    *,
    release: str | None = None,
    allow_similar_cohort: bool = False,
) -> ExportManifest:
    """Write the aggregates of `release` to `directory`, under the project's current policy.

    `directory` must be new or empty, and is filled completely or not at all. `release` is an id or
    a tag; the default is the current release. The export is recorded in the project's
    `export_log.jsonl`.

    Raises `CrcriskError` if the release contains a withdrawn person, or if a cohort differs from
    that of an earlier export by fewer than `smallest_count` people. `allow_similar_cohort`
    overrides the second check, and the override is recorded in the manifest.
    """
    paths, destination = (
        ProjectPaths.from_directory(project),
        Path(directory).expanduser().resolve(),
    )
    policy = parse_settings(read_toml(paths.settings_file), paths.settings_file).disclosure
    selected = paths.releases.find_release(release)
    if destination.exists() and (not destination.is_dir() or any(destination.iterdir())):
        raise CrcriskError(
            f"{destination} is in use. Export into a new or empty directory, so that no unchecked "
            "file leaves with the export."
        )
    require_no_withdrawn_people(paths.root, selected)
    data = read_release(selected, policy)
    cohorts = _build_cohort_sketches(selected, data.studies)
    # An existing directory is kept, since it may be a mount point or have its own permissions.
    parent = destination if destination.exists() else destination.parent
    staging, log_path = parent / f".{uuid.uuid4().hex}.tmp", paths.root / LOG_NAME
    try:
        with FileLock(paths.state_directory / "export.lock"):
            similar = find_similar_exports(read_export_log(log_path), selected.id, cohorts, policy)
            if similar and not allow_similar_cohort:
                raise CrcriskError(_describe_refusal(similar[-1], policy))
            staging.mkdir(parents=True)
            manifest = ExportManifest(overrides=similar)
            ExportWriter(staging, selected, data, manifest).write_files()
            record = ExportRecord(
                exported_at=datetime.now(UTC),
                release=selected.id,
                directory=str(destination),
                policy=policy,
                overrides=similar,
                cohorts=cohorts,
            )
            append_export_record(log_path, record)
            _move_files(staging, destination)
    except OSError as error:
        raise CrcriskError(
            f"Cannot write {error.filename or destination}: {error.strerror}."
        ) from None
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return manifest


def _build_cohort_sketches(release: Release, studies: Rows) -> list[CohortSketch]:
    sketches = []
    with release.connect() as connection:
        for study in (study for study in studies if study["status"] != "skipped"):
            outcome = quote_identifier(study.get("event_column") or study["outcome_column"])
            buckets = connection.sql(
                f"select md5_number_lower(person_id::varchar) % {BUCKET_COUNT}, "
                f"count(*) filter ({outcome} = 1), count(*) filter ({outcome} is distinct from 1) "
                f"from {quote_table_name(study['cohort_table'])} group by 1"
            ).fetchall()
            ((analysed_count,),) = connection.execute(
                "select coalesce(max(n), 0) from results.characteristics where study = ?",
                [study["study"]],
            ).fetchall()
            sketches.append(CohortSketch.from_buckets(study["study"], buckets, analysed_count))
    return sketches


def _describe_refusal(similar: dict[str, Any], policy: DisclosurePolicy) -> str:
    return (
        f"The cohort of the study '{similar['study']}' differs by fewer than smallest_count = "
        f"{policy.smallest_count} people from that of release {similar['earlier_release']}, which "
        f"was exported on {similar['earlier_export']}. Comparing the two exports could describe "
        "those people. Export once the cohort has changed by more. If the earlier export never "
        "left the secure environment, or the output checker accepts the risk, pass "
        "--allow-similar-cohort, which the manifest records."
    )


def _move_files(staging: Path, destination: Path) -> None:
    if not destination.exists():
        staging.rename(destination)
        return
    for path in sorted(staging.iterdir(), key=lambda path: path.name == MANIFEST_NAME):
        path.rename(destination / path.name)
