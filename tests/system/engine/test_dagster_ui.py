"""Dagster's real web server and daemon, driven through a browser."""

import os
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from playwright.sync_api import TimeoutError as BrowserTimeoutError

import crcrisk
from crcrisk.project.paths import ProjectPaths
from crcrisk.project.project import Project
from crcrisk.project.status import list_stale_tables
from dagster_project.instance import open_instance
from tests.projects import (
    CRCRISK,
    create_ukb_project,
    find_differing_tables,
    replace_in_file,
    write_files,
)
from tests.system.engine.browser import open_page, start_server, wait_until

pytestmark = pytest.mark.system
CHECKOUT = Path(__file__).parents[3]
LOCATION = "/locations/dagster_project.definitions"


def click_until_launched(page, button):
    """A click has no effect until the page has loaded its assets."""
    launched = page.get_by_text("Launched run")

    def click_button():
        # Dagster asks for confirmation if an asset's inputs were never materialized.
        confirm = page.get_by_role("button", name="Confirm")
        with suppress(BrowserTimeoutError):
            target = confirm if confirm.count() else page.get_by_role("button", name=button)
            target.first.click(timeout=10_000)
            launched.first.wait_for(timeout=5_000)
        return launched.count()

    wait_until(click_button)


def list_runs(root):
    with open_instance(ProjectPaths.from_directory(root)) as instance:
        assert not instance.telemetry_enabled
        return instance.get_runs()


def wait_for_agreement(page, root):
    """Wait until the server's stale assets are those of `status`, and return them."""
    expected = {each.table for each in list_stale_tables(Project(root)) if each.state == "stale"}
    failed = {each.table for each in list_stale_tables(Project(root))} - expected
    query = "{ assetNodes { assetKey { path } isMaterializable staleStatus } }"

    def is_agreed():
        nodes = page.request.post("/graphql", data={"query": query}).json()["data"]["assetNodes"]
        stale = [n for n in nodes if n["isMaterializable"] and n["staleStatus"] != "FRESH"]
        return nodes and {".".join(n["assetKey"]["path"]) for n in stale} - failed == expected

    wait_until(is_agreed, interval_seconds=2)
    return expected


def test_the_ui_builds_the_release_of_a_run_and_then_follows_edits(built_project, tmp_path):
    ignored = shutil.ignore_patterns(".crcrisk", "releases", "*.duckdb")
    root = shutil.copytree(built_project, tmp_path / "project", ignore=ignored)
    with (
        (tmp_path / "ui.log").open("w") as log,
        start_server(
            [*CRCRISK, "ui", "--project", root],
            stderr=log,
            # As for a shell's background job. `start_server` fails unless SIGTERM stops it.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN),
        ) as address,
        open_page(address) as (page, external_requests),
    ):
        page.goto(f"{LOCATION}/jobs/refresh")
        click_until_launched(page, "Materialize all")
        wait_until(lambda: list_runs(root)[0].is_finished, 600, interval_seconds=2)
        page.goto(f"/runs/{list_runs(root)[0].run_id}")
        page.get_by_text("Success", exact=True).first.wait_for()
        assert find_differing_tables(root, built_project, 1e-9) == []
        assert crcrisk.run(root).built_tables == []

        page.goto("/assets/symptomatic/cohort?view=lineage&lineageScope=neighbors")
        page.get_by_text(
            Project(root).graph.producer["symptomatic.cohort"].inputs[0].split(".")[1]
        ).first.wait_for(state="attached")
        page.goto("/assets/symptomatic/eligibility")
        page.get_by_text("The first reason that excludes the person").first.wait_for()
        page.goto("/assets/custom/cases")
        page.get_by_role("cell", name="symptomatic.cohort.outcome", exact=True).wait_for()

        replace_in_file(root / "sql/custom/cases.sql", "outcome = 1", "(person_id || 'x')::int = 1")
        assert wait_for_agreement(page, root) == {"custom.cases", "custom.case_count", "release"}
        page.goto(f"{LOCATION}/asset-groups/custom")
        click_until_launched(page, "Materialize all")
        wait_until(lambda: list_runs(root)[0].is_failure, interval_seconds=2)
        assert wait_for_agreement(page, root) == {"custom.case_count", "release"}
        page.reload()
        page.get_by_text("Unsynced").first.wait_for()
        page.get_by_text("Failed", exact=True).wait_for()
        assert page.get_by_text("Failed", exact=True).count() == 1
        assert external_requests == []
    assert "DEBUG" not in (tmp_path / "ui.log").read_text()


def test_the_checkouts_workspace_builds_a_selected_asset_with_its_inputs(tmp_path):
    root = create_ukb_project(tmp_path)
    assert "telemetry:\n  enabled: false" in (CHECKOUT / "dagster.yaml").read_text()
    environment = os.environ | {"CRCRISK_PROJECT": str(root)}
    environment.pop("DAGSTER_HOME", None)
    command = [sys.executable, "-m", "dagster", "dev", "--log-level", "error"]
    with (
        start_server(command, cwd=CHECKOUT, env=environment) as address,
        open_page(address) as (page, _),
    ):
        page.goto("/assets/records/people")
        click_until_launched(page, "Materialize")
        wait_until(lambda: (root / ".crcrisk" / "last_run").exists())
    assert len(crcrisk.sql("from records.people", root, draft=True)) == 5
    assert not (root / "crcrisk.duckdb").exists()


def test_the_sensor_waits_for_a_growing_file_and_then_refreshes(built_project, tmp_path):
    root = shutil.copytree(built_project, tmp_path / "project", symlinks=True)
    settings = 'on_changed_inputs = true\nsettle_seconds = 3\nschedule = "0 2 29 2 *"'
    replace_in_file(root / "crcrisk.toml", "# on_changed_inputs = false", settings)

    def append_row():
        with (root / "ukb" / "gp_clinical.csv").open("a") as file:
            file.write("9100004,1,01/05/2011,H33..,,,,\n")
        time.sleep(0.5)

    def count_ticks():
        with open_instance(ProjectPaths.from_directory(root)) as instance:
            states = instance.all_instigator_state()
            return sum(
                len(instance.get_ticks(s.instigator_origin_id, s.selector_id)) for s in states
            )

    with start_server([*CRCRISK, "ui", "--project", root]):
        wait_until(lambda: append_row() or count_ticks() >= 3)
        assert len(list_runs(root)) == 1
        write_files(root, {"sql/custom/added.sql": "select count(*) as n from ukb.gp_clinical"})
        wait_until(
            lambda: [run.is_success for run in list_runs(root)] == [True] * 3, interval_seconds=2
        )
    sensor_names = [run.tags.get("dagster/sensor_name") for run in list_runs(root)]
    assert sensor_names == [None, "changed_inputs", None]
    assert list_stale_tables(Project(root)) == []
    appended_count = (root / "ukb" / "gp_clinical.csv").read_text().count("2011")
    assert crcrisk.sql("from custom.added", root).n[0] == 4 + appended_count
