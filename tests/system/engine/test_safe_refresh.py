"""After a kill, an interrupt or a full disk, the last release is intact and the next run recovers."""

import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import time

import duckdb
import pytest

import crcrisk
from crcrisk.project.paths import ProjectPaths
from crcrisk.project.project import Project
from crcrisk.project.status import list_stale_tables
from dagster_project.instance import open_instance
from tests.projects import CRCRISK, GP_CLINICAL, create_ukb_project, run_command, write_files

pytestmark = pytest.mark.system
KILL_COUNT = 12
BASE_ROW_COUNT = 4
"""The rows of `GP_CLINICAL`, without the withdrawn person's."""

# Forked runs skip the imports, so that every kill lands in the work itself.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    ["dagster_project.execution", "crcrisk.api.run", "crcrisk.report.page", "sqlglot.lineage"]
)


def start_run(root):
    process = processes.Process(target=crcrisk.run, args=[root])
    process.start()
    return process


def wait_for_exit(process):
    process.join()
    return process.exitcode


def add_gp_rows(root, row_count):
    rows = "9100004,1,01/05/2011,H33..,,,,\n" * row_count
    write_files(root, {"ukb/gp_clinical.csv": GP_CLINICAL + rows})


def count_added_rows(root):
    """Assert that three tables of the release agree, one of them a view on the store."""
    with ProjectPaths.from_directory(root).releases.find_release().connect() as connection:
        counts = connection.execute(
            "select (select sum(rows_read - withdrawn) from records.load_report where kind = 'gp_clinical'), "
            "(select sum(events) from diagnostics.events_by_year where source = 'gp'), "
            "(select count(*) from ukb.gp_clinical)"
        ).fetchone()
    (row_count,) = set(counts)
    return row_count - BASE_ROW_COUNT


def assert_no_leftovers(root):
    paths = ProjectPaths.from_directory(root)
    entries = {entry for each in paths.releases.list_releases() for entry in each.manifest.entries}
    assert {path.parent.name for path in paths.store.directory.glob("*/build.json")} == entries
    assert not [path for staging in root.rglob("scratch") for path in staging.iterdir()]
    assert not list(root.rglob(".*.tmp"))
    assert list_stale_tables(Project(root)) == []
    with open_instance(paths) as instance:
        assert all(run.is_finished for run in instance.get_runs())


def test_a_reader_is_unaffected_by_a_refresh_and_a_kill_at_any_moment_is_safe(root):
    assert wait_for_exit(start_run(root)) == 0
    with duckdb.connect(root / "crcrisk.duckdb", read_only=True) as reader:
        add_gp_rows(root, 1)
        started_at, run = time.monotonic(), start_run(root)
        while True:
            assert reader.execute("select count(*) from ukb.gp_clinical").fetchone() == (
                BASE_ROW_COUNT,
            )
            if run.exitcode is not None:
                break
            run.join(0.2)
        duration = time.monotonic() - started_at
    assert (run.exitcode, count_added_rows(root)) == (0, 1)

    generator, released_count = random.Random(1), 1
    for index in range(KILL_COUNT):
        add_gp_rows(root, 2 + index)
        run = start_run(root)
        run.join(duration * (index + generator.random()) / KILL_COUNT)
        run.kill()
        run.join()
        previous_count, released_count = released_count, count_added_rows(root)
        assert released_count in (previous_count, 2 + index)
    add_gp_rows(root, 100)
    assert wait_for_exit(start_run(root)) == 0
    assert count_added_rows(root) == 100
    assert_no_leftovers(root)


def test_two_first_runs_at_once_both_finish(tmp_path):
    root = create_ukb_project(tmp_path)
    assert list(map(wait_for_exit, [start_run(root), start_run(root)])) == [0, 0]
    assert len(ProjectPaths.from_directory(root).releases.list_releases()) == 1


def test_an_interrupt_stops_a_running_node_and_the_run(root):
    source = """
        import sys, time
        from crcrisk import python_node

        @python_node(outputs=["custom.endless"])
        def loop_forever(context):
            print("started", flush=True)
            while True:
                time.sleep(0.01)
    """
    write_files(root, {"python/endless.py": source})
    with subprocess.Popen(
        [*CRCRISK, "run", "--project", root],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        try:
            assert run.stdout.readline() == "started\n"
            run.send_signal(signal.SIGINT)
            assert "Traceback" not in run.communicate(timeout=60)[1]
        finally:
            run.kill()
    assert run.returncode == 130
    assert {table.state for table in list_stale_tables(Project(root))} == {"stale"}


@pytest.fixture
def small_disk(tmp_path):
    mount = subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", tmp_path], capture_output=True
    )
    if mount.returncode:
        pytest.skip("mounting a small disk needs root")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_full_disk_leaves_the_last_release(small_disk, built_project):
    root = shutil.copytree(built_project, small_disk / "project", symlinks=True)
    assert wait_for_exit(start_run(root)) == 0
    filler = small_disk / "filler"
    # From a disk that is full at the start, to one that fills while the release is written.
    for attempt, free_bytes in enumerate([0, 300_000, 2_000_000, 6_000_000], 1):
        add_gp_rows(root, attempt)
        with filler.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(small_disk).free - free_bytes)
        result = run_command("run", "--project", root)
        assert result.returncode != 0
        assert "Traceback" not in result.stderr
        assert "space" in result.stderr or "full" in result.stderr
        filler.unlink()
        assert count_added_rows(root) == 0
    assert wait_for_exit(start_run(root)) == 0
    assert count_added_rows(root) == 4
    assert_no_leftovers(root)
