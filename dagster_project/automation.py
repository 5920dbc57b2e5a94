"""Unattended refreshes: their job, and the schedule and sensor that start it."""

import json
from pathlib import Path
from time import time

import dagster as dg

from crcrisk.engine.model.digest import compute_digest
from crcrisk.errors import CrcriskError
from crcrisk.project.project import Project
from crcrisk.project.refresh import open_refresh
from crcrisk.project.settings import RefreshSettings
from crcrisk.project.status import list_stale_tables
from dagster_project.execution import execute_refresh
from dagster_project.metadata import AssetKeys

MAX_HASHED_BYTES = 2**28
"""Dagster limits the time of a load and of a tick, so only a run hashes larger files."""
_MAX_SENSOR_INTERVAL_SECONDS = 30


def build_unattended_job(root: Path, keys: AssetKeys) -> dg.JobDefinition:
    """Return a job whose one op starts a `refresh` run of what is stale.

    Dagster plans an asset job from the loaded definitions, which lack any table added since.
    """

    @dg.op(name=keys.format_name("start_refresh"))
    def start_refresh(context: dg.OpExecutionContext) -> None:
        try:
            with open_refresh(root, is_unattended=True) as refresh:
                nodes = refresh.project.graph.nodes
                refresh.plan_nodes(nodes)
                execute_refresh(refresh, nodes, True, context.instance, keys)
                return
        except CrcriskError as error:
            message = str(error)
        raise dg.Failure(message, allow_retries=False)

    @dg.job(name=keys.format_name("unattended_refresh"), executor_def=dg.in_process_executor)
    def refresh_unattended() -> None:
        """Builds what is stale, and publishes it unless a drift check fails."""
        start_refresh()

    return refresh_unattended


def build_schedules(
    job: dg.JobDefinition, settings: RefreshSettings, keys: AssetKeys
) -> list[dg.ScheduleDefinition]:
    if not settings.schedule:
        return []
    try:
        schedule = dg.ScheduleDefinition(
            name=keys.format_name("scheduled_refresh"),
            job=job,
            cron_schedule=settings.schedule,
            execution_timezone=settings.timezone,
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )
    except dg.DagsterInvalidDefinitionError as error:
        raise CrcriskError(
            f"crcrisk.toml: [refresh] has an invalid schedule or timezone. {error}"
        ) from None
    return [schedule]


def build_sensor(
    root: Path, job: dg.JobDefinition, settings: RefreshSettings, keys: AssetKeys
) -> dg.SensorDefinition:
    status = dg.DefaultSensorStatus

    @dg.sensor(
        name=keys.format_name("changed_inputs"),
        job=job,
        minimum_interval_seconds=min(settings.settle_seconds, _MAX_SENSOR_INTERVAL_SECONDS),
        default_status=status.RUNNING if settings.on_changed_inputs else status.STOPPED,
    )
    def detect_changes(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Refreshes after files, code lists, code or settings have changed and then settled."""
        version, error = _inspect_project(root)
        if version is None:
            context.update_cursor(None)
            return dg.SkipReason("The release is up to date.")
        cursor = json.loads(context.cursor or "null")
        if not isinstance(cursor, dict) or cursor["version"] != version:
            cursor = {"version": version, "since": time(), "requested": False}
            context.update_cursor(json.dumps(cursor))
        if time() - cursor["since"] < settings.settle_seconds:
            return dg.SkipReason("An input has changed. Waiting for it to settle.")
        # Each change gets one run, so that an invalid input is not retried indefinitely.
        if not cursor["requested"]:
            context.update_cursor(json.dumps(cursor | {"requested": True}))
            return dg.RunRequest(run_key=f"{version}-{cursor['since']}")
        if error:
            raise dg.Failure(f"Refreshes have stopped. {error}")
        return dg.SkipReason("A refresh has been requested for this change.")

    return detect_changes


def _inspect_project(root: Path) -> tuple[str | None, str | None]:
    """Return the project's version (None if it is up to date) and the error that blocks it."""
    try:
        project = Project(root, max_hashed_bytes=MAX_HASHED_BYTES)
        stale = list_stale_tables(project)
        failures = (table.cause for table in stale if table.state == "failed")
        return project.release_digest if stale else None, next(failures, None)
    except (CrcriskError, OSError) as error:
        return compute_digest(str(error)), str(error)
