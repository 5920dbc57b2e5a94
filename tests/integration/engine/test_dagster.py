"""The state of a real Dagster instance after edits, partial runs and failures."""

import sys

import dagster as dg
import pytest
from dagster._core.definitions.data_version import CachingStaleStatusResolver, StaleStatus
from dagster._core.loader import LoadingContextForTest

import crcrisk
from crcrisk.errors import CrcriskError
from crcrisk.project.paths import ProjectPaths
from crcrisk.project.project import Project
from crcrisk.project.status import list_stale_tables
from dagster_project.definitions import build_definitions
from dagster_project.instance import open_instance
from tests.integration.engine.conftest import CASES
from tests.projects import replace_in_file, write_files

SILENT = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
CASES_KEY = dg.AssetKey(["custom", "cases"])


@pytest.fixture
def instance(root):
    paths = ProjectPaths.from_directory(root)
    with paths.acquire_lock():
        instance = open_instance(paths)
    with instance:
        assert not instance.telemetry_enabled
        yield instance


def read_states(root, instance):
    """Return each asset's state as the UI derives it, and assert that `status` agrees."""
    graph = build_definitions(root).resolve_asset_graph()
    resolver = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance))
    states = {}
    for key in graph.materializable_asset_keys:
        planned = instance.get_latest_planned_materialization_info(key)
        record = planned and instance.get_run_record_by_id(planned.run_id)
        latest = instance.get_latest_materialization_event(key)
        is_failed = record and record.dagster_run.is_failure
        if is_failed and not (latest and (latest.run_id == planned.run_id or latest.timestamp > record.end_time)):  # fmt: skip
            states[".".join(key.path)] = "failed"
        elif resolver.get_status(key) != StaleStatus.FRESH:
            states[".".join(key.path)] = "stale"
    assert states == {each.table: each.state for each in list_stale_tables(Project(root))}
    return states


def materialize(definitions, instance, selection):
    """Execute `selection` as the UI does, with the resource that takes the project lock."""
    job = dg.Definitions(jobs=[dg.define_asset_job("selected", selection)])
    resolved = dg.Definitions.merge(definitions, job).resolve_job_def("selected")
    return resolved.execute_in_process(SILENT, instance, raise_on_error=False)


def select_tables(names):
    return dg.AssetSelection.assets(*(name.split(".") for name in names))


def run_unattended(root, instance):
    job = build_definitions(root).resolve_job_def("unattended_refresh")
    return job.execute_in_process(instance=instance, raise_on_error=False)


def list_release_ids(root):
    return [release.id for release in Project(root).paths.releases.list_releases()]


def configure_failure_command(root):
    script = "import os; open('failures', 'a').write(os.environ['CRCRISK_FAILURES'] + chr(10))"
    command = f'on_failure = ["{sys.executable}", "-c", "{script}"]'
    replace_in_file(root / "crcrisk.toml", "# on_failure = []", command)
    return root / "failures"


def test_an_edit_marks_every_descendant_and_materializing_them_clears_all(root, instance):
    replace_in_file(root / "crcrisk.toml", "# minimum_age = 40", "minimum_age = 41")
    write_files(root, {"sql/codelists/change_in_bowel_habit.csv": "system,code\nread2,19EA.\n"})
    states = read_states(root, instance)
    assert states.keys() >= {"symptomatic.cohort", "results.metrics", "release"}
    assert "ukb.gp_clinical" not in states
    causes = {each.table: each.cause for each in list_stale_tables(Project(root))}
    assert causes["codelists.codes"] == "files changed: codelists: change_in_bowel_habit.csv"
    assert causes["custom.cases"] == "upstream changed: symptomatic.cohort"

    definitions = build_definitions(root)
    assert materialize(definitions, instance, select_tables(["phenotypes.events"])).success
    states = read_states(root, instance)
    assert states.keys().isdisjoint({"codelists.codes", "phenotypes.events"})
    assert materialize(definitions, instance, select_tables(states)).success
    assert read_states(root, instance) == {}


def test_an_undone_edit_is_stale_until_its_stored_table_is_reused(root, instance):
    replace_in_file(root / "sql/custom/cases.sql", "= 1", "= 0")
    assert crcrisk.run(root, ["custom.cases"]).built_tables == ["custom.cases"]
    write_files(root, {"sql/custom/cases.sql": CASES})
    assert read_states(root, instance) == {"custom.cases": "stale", "custom.case_count": "stale"}
    result = crcrisk.run(root)
    assert (result.built_tables, result.released) == ([], False)
    assert read_states(root, instance) == {}
    forced = crcrisk.run(root, ["custom.cases+"], force=True)
    assert forced.built_tables == ["custom.cases", "custom.case_count"]


@pytest.mark.parametrize("error", ["(person_id || 'x')::int = 1", "= = 1"])
def test_a_broken_file_fails_alone_and_a_corrected_run_clears_it(root, instance, error, capfd):
    failures = configure_failure_command(root)
    replace_in_file(root / "sql/custom/cases.sql", "outcome = 1", error)
    expected = {"custom.cases": "failed", "custom.case_count": "stale", "release": "stale"}
    with pytest.raises(CrcriskError, match=r"^sql/custom/cases.sql"):
        crcrisk.run(root)
    assert read_states(root, instance) == expected

    definitions = build_definitions(root)
    assert (len(definitions.assets) > 100, len(definitions.sensors)) == (True, 1)
    result = materialize(definitions, instance, select_tables([*expected, "records.people"]))
    assert result.get_failed_step_keys() == {"custom__cases"}
    assert read_states(root, instance) == expected
    assert failures.read_text() == "custom.cases\ncustom.cases\n"

    write_files(root, {"sql/custom/cases.sql": CASES})
    assert crcrisk.run(root).built_tables == []
    assert read_states(root, instance) == {}
    assert "DEBUG" not in capfd.readouterr().err


def test_a_run_without_a_reload_records_the_sql_and_lineage_that_it_used(root, instance):
    definitions = build_definitions(root)
    replace_in_file(root / "sql/custom/cases.sql", "= 1", "= 0")
    assert materialize(definitions, instance, select_tables(["custom.cases"])).success
    metadata = instance.get_latest_materialization_event(CASES_KEY).asset_materialization.metadata
    assert (metadata["dagster/row_count"].value, "outcome = 0" in metadata["sql"].value) == (
        3,
        True,
    )
    assert "| person_id | symptomatic.cohort.person_id |" in metadata["column_lineage"].value
    assert "outcome = 1" not in definitions.resolve_asset_graph().get(CASES_KEY).description
    assert read_states(root, instance) == {"custom.case_count": "stale", "release": "stale"}


def test_executing_checks_builds_and_publishes_nothing(root, instance):
    before = list_release_ids(root)
    replace_in_file(root / "sql/custom/case_count.sql", "as n", "as total")
    selection = dg.AssetSelection.checks_for_assets("release", CASES_KEY)
    result = materialize(build_definitions(root), instance, selection)
    assert [check.passed for check in result.get_asset_check_evaluations()] == [True] * 4
    assert result.get_asset_materialization_events() == []
    assert list_release_ids(root) == before
    assert read_states(root, instance) == {"custom.case_count": "stale", "release": "stale"}


def test_a_failed_check_blocks_descendants_and_runs_the_failure_command(root, instance):
    failures = configure_failure_command(root)
    write_files(root, {"sql/checks/no_cases.sql": "from custom.cases"})
    assert read_states(root, instance) == {"custom.cases": "stale", "release": "stale"}
    with pytest.raises(CrcriskError, match=r"custom.cases fails the check no_cases"):
        crcrisk.run(root)
    check_key = dg.AssetCheckKey(CASES_KEY, "no_cases")
    assert not instance.get_latest_asset_check_evaluation_record(check_key).evaluation.passed
    assert list_stale_tables(Project(root))[0].state == "failed"
    assert failures.read_text() == "custom.cases custom.cases:no_cases\n"
    assert len(list_release_ids(root)) == 1


def test_drift_stops_an_unattended_run_until_a_person_accepts_it(root, instance):
    write_files(root, {"ukb/withdrawals.txt": "9100005\n9100004\n9100003\n"})
    assert not run_unattended(root, instance).success
    assert read_states(root, instance) == {"release": "failed"}
    assert "cohort size moved by -50%" in list_stale_tables(Project(root))[0].cause
    assert len(list_release_ids(root)) == 1

    assert crcrisk.run(root).released
    failed = (
        "select check_name from meta.checks where table_name = 'release' and offending_rows > 0"
    )
    assert set(crcrisk.sql(failed, root).check_name) == {"cohort_size_drift", "incidence_drift"}
    write_files(root, {"sql/custom/added.sql": "select 1 as one"})
    assert run_unattended(root, instance).success
    assert read_states(root, instance) == {}


@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        ("ukb/gp_clinical.csv", None, "gp_clinical.csv does not exist"),
        ("sql/custom/cases.sql", "select (", "sql/custom/cases.sql, line 1"),
        ("sql/custom/cases.txt", "", "sql/custom/cases.txt would not be used"),
    ],
)
def test_the_sensor_fails_while_the_project_is_invalid(root, instance, path, content, message, monkeypatch):  # fmt: skip
    (root / path).unlink() if content is None else write_files(root, {path: content})
    definitions = build_definitions(root)
    specs = definitions.resolve_all_asset_specs()
    assert any(message in spec.description.split("\n")[0] for spec in specs)

    (sensor,) = definitions.sensors
    context = dg.build_sensor_context(instance=instance)
    assert "settle" in sensor(context).skip_message
    monkeypatch.setattr("dagster_project.automation.time", lambda: 2**40)
    assert isinstance(sensor(context), dg.RunRequest)
    assert not run_unattended(root, instance).success
    with pytest.raises(dg.Failure, match=message):
        sensor(context)


def test_a_python_nodes_exception_is_redacted_in_the_event_log(root, instance):
    source = """
        from crcrisk import python_node

        @python_node(inputs=["custom.cases"], outputs=["custom.summary"])
        def compute_summary(context):
            raise ValueError(context.read_table("custom.cases").person_id[0])
    """
    write_files(root, {"python/summary.py": source})
    with pytest.raises(CrcriskError, match=r"ValueError in summary.py, line 6"):
        crcrisk.run(root)
    logs = str(instance.all_logs(instance.get_runs()[0].run_id))
    assert ("summary.py" in logs, "9100001" in logs) == (True, False)


def test_prefixed_definitions_merge_with_upstream_and_downstream_assets(root, instance):
    @dg.asset
    def delivery():
        pass

    @dg.asset(deps=[["crc", "ukb", "gp_clinical"]])
    def dashboard():
        pass

    definitions = dg.Definitions.merge(
        build_definitions(root, "crc", {"gp_clinical": delivery.key}),
        build_definitions(root, ["second", "copy"]),
        dg.Definitions(assets=[delivery, dashboard]),
    )
    graph = definitions.resolve_asset_graph()
    assert graph.get(dg.AssetKey(["crc", "files", "participants"])).is_external
    selection = dg.AssetSelection.assets(delivery).downstream() & dg.AssetSelection.assets(dashboard).upstream()  # fmt: skip
    events = materialize(definitions, instance, selection).get_asset_materialization_events()
    names = [event.asset_key.to_user_string() for event in events]
    assert (names[0], "crc/ukb/gp_clinical" in names, names[-1]) == ("delivery", True, "dashboard")
