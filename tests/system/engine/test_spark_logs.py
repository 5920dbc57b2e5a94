"""What a cluster's executors write to their own log files."""

from pathlib import Path

import pytest

from tests.projects import create_ukb_project, run_command, write_files

pytestmark = pytest.mark.system


def test_a_failure_quotes_no_record_in_the_terminal_or_an_executors_log(tmp_path, monkeypatch):
    import pyspark  # `make test` collects this file without the extra.

    # Executors log under SPARK_HOME/work.
    home = tmp_path / "spark"
    home.mkdir()
    for part in ("bin", "jars", "python"):
        (home / part).symlink_to(Path(pyspark.__file__).with_name(part))
    monkeypatch.setenv("SPARK_HOME", str(home))
    settings = {"spark": {"master": "local-cluster[1,1,1024]"}}
    root = create_ukb_project(tmp_path / "a project", settings=settings)
    bad = "select cast('cell-' || person_id as date) as d from ukb.participants"
    write_files(root, {"sql/custom/bad.sql": bad})
    result = run_command("run", "--engine", "spark", "--select", "custom.bad", "--project", root)
    assert "sql/custom/bad.sql failed on Spark (CAST_INVALID_INPUT)" in result.stderr
    assert "91000" not in result.stdout + result.stderr
    logs = [path.read_text() for path in home.glob("work/*/*/std*")]
    assert logs
    assert not any("cell-91" in log for log in logs)
