import dagster as dg

import crcrisk
from crcrisk.project.project import Project
from dagster_project.instance import get_dagster_home
from dagster_project.metadata import AssetKeys


def test_dagster_has_each_table_with_its_version_and_no_participant(released_project):
    project = Project(released_project)
    home = get_dagster_home(project.paths)
    with dg.DagsterInstance.from_config(str(home)) as instance:
        assert not instance.telemetry_enabled
        assert [run.status for run in instance.get_runs()] == [dg.DagsterRunStatus.SUCCESS]
        for name in project.graph.tables:
            fingerprint = project.builder.fingerprints.get_table_digest(name)
            event = instance.get_latest_materialization_event(AssetKeys().get_table_key(name))
            assert event.asset_materialization.tags["dagster/data_version"] == fingerprint
        cohort = instance.get_latest_materialization_event(
            AssetKeys().get_table_key("symptomatic.cohort")
        )
        lineage = cohort.asset_materialization.metadata["dagster/column_lineage"].value
        assert lineage.deps_by_column["age"] == [
            dg.TableColumnDep(AssetKeys().get_table_key("symptomatic.design_cohorts"), "age")
        ]
    history = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    people = crcrisk.sql(
        "select person_id from symptomatic.cohort where outcome = 1", released_project
    )
    assert not [person for person in people["person_id"] if f'"{person}"'.encode() in history]
