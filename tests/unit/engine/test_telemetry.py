"""The instance's settings under any directory name. No run or server is started."""

import dagster as dg
import pytest

from crcrisk.project.paths import ProjectPaths
from dagster_project.instance import get_dagster_home, link_dagster_home, open_instance


@pytest.mark.parametrize("name", ["study", "study [2026] *? é😀"])
def test_telemetry_is_off_for_a_run_and_for_the_ui(tmp_path, name):
    (root := tmp_path / name).mkdir()
    (root / "crcrisk.toml").touch()
    paths = ProjectPaths.from_directory(root)
    with paths.acquire_lock(), open_instance(paths) as instance:
        assert not instance.telemetry_enabled
    with (
        link_dagster_home(get_dagster_home(paths)) as home,
        dg.DagsterInstance.from_config(str(home)) as instance,
    ):
        assert not instance.telemetry_enabled
        assert type(instance.event_log_storage).__name__ == "PooledEventLog"
        with dg.DagsterInstance.from_ref(instance.get_ref()) as child_instance:
            assert not child_instance.telemetry_enabled
