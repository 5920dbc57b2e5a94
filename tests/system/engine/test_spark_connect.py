"""The Spark engine as a client of a Connect server on loopback, over OMOP records."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

import crcrisk
from tests.projects import replace_in_file, run_command

pytestmark = pytest.mark.system
LOOPBACK = "127.0.0.1"


@pytest.fixture
def address(tmp_path):
    with socket.create_server((LOOPBACK, 0)) as unused:
        port = unused.getsockname()[1]
    settings = {
        "spark.connect.grpc.binding.address": LOOPBACK,
        "spark.connect.grpc.binding.port": port,
        "spark.driver.host": LOOPBACK,
        "spark.local.dir": tmp_path / "shuffle",
        "spark.sql.shuffle.partitions": 2,
        "spark.ui.enabled": "false",
    }
    command = [Path(sys.executable).with_name("spark-submit"), "--master", "local[2]"]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    command += [part for name, value in settings.items() for part in ("--conf", f"{name}={value}")]
    environment = {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": LOOPBACK}
    with (tmp_path / "server.log").open("w") as log:
        server = subprocess.Popen(
            command, cwd=tmp_path, env=os.environ | environment, stdout=log, stderr=log
        )
    try:
        deadline = time.monotonic() + 120
        while not is_listening(port):
            assert server.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.5)
        yield f"sc://{LOOPBACK}:{port}"
    finally:
        server.kill()
        server.wait()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def test_an_omop_cohort_equals_duckdbs(address, tmp_path):
    duckdb_root = crcrisk.simulate_biobank(tmp_path / "duckdb", people=3000, layout="omop")
    spark_root = shutil.copytree(duckdb_root, tmp_path / "spark")
    replace_in_file(spark_root / "crcrisk.toml", '# master = "local[*]"', f'master = "{address}"')
    cohorts = []
    for root in (duckdb_root, spark_root):
        result = run_command(
            "run", "--engine", root.name, "--select", "symptomatic.cohort", cwd=root
        )
        assert result.returncode == 0, result.stderr
        query = "from symptomatic.cohort order by person_id"
        cohorts.append(crcrisk.sql(query, root, draft=True))
    assert len(cohorts[0]) > 100
    assert_frame_equal(*cohorts)
