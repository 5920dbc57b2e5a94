"""Runs launched as Dagster's UI launches them, from the request until the run has succeeded.

python -m benchmarks.dagster_jobs [--people 25000 400000]
"""

import argparse
import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.error import URLError
from urllib.request import ProxyHandler, Request, build_opener

import crcrisk
from benchmarks.commands import SEED, SIZES, change_cohort_setting
from benchmarks.timing import CRCRISK
from dagster_project.execution import REFRESH_JOB

_LOOPBACK = "127.0.0.1"
_POLL_SECONDS = 0.25
_START_TIMEOUT_SECONDS = 120
_JOB = {
    "repositoryLocationName": "dagster_project.definitions",
    "repositoryName": "__repository__",
    "jobName": REFRESH_JOB,
}
_LAUNCH = """mutation ($job: JobOrPipelineSelector!) {
    launchRun(executionParams: {selector: $job}) { ... on LaunchRunSuccess { run { id } } }
}"""
_STATUS = "query ($id: ID!) { runOrError(runId: $id) { ... on Run { status } } }"


def query_graphql(port: int, query: str, **variables: Any) -> Any:
    body = json.dumps({"query": query, "variables": variables}).encode()
    address = f"http://{_LOOPBACK}:{port}/graphql"
    request = Request(address, body, {"Content-Type": "application/json"})
    with build_opener(ProxyHandler({})).open(request) as response:
        return json.load(response)["data"]


def has_assets(port: int) -> bool:
    try:
        return bool(query_graphql(port, "{ assetNodes { id } }")["assetNodes"])
    except URLError:
        return False


@contextmanager
def serve_ui(root: Path) -> Iterator[int]:
    with socket.create_server((_LOOPBACK, 0)) as unused:
        port = unused.getsockname()[1]
    started, quiet = time.perf_counter(), subprocess.DEVNULL
    command = [str(CRCRISK), "ui", f"--port={port}"]
    with subprocess.Popen(command, cwd=root, stdout=quiet, stderr=quiet) as server:
        try:
            while not has_assets(port):
                if time.perf_counter() - started > _START_TIMEOUT_SECONDS:
                    raise SystemExit("The UI did not start.")
                time.sleep(_POLL_SECONDS)
            print_elapsed("ui, until it shows the assets", started)
            yield port
        finally:
            server.terminate()


def launch_run(port: int, label: str, table: str | None = None) -> None:
    selection = {"assetSelection": [{"path": table.split(".")}]} if table else {}
    started = time.perf_counter()
    run = query_graphql(port, _LAUNCH, job=_JOB | selection)["launchRun"]["run"]["id"]
    while (status := query_graphql(port, _STATUS, id=run)["runOrError"]["status"]) != "SUCCESS":
        if status in ("FAILURE", "CANCELED"):
            raise SystemExit(f"{label}: the run ended in {status}.")
        time.sleep(_POLL_SECONDS)
    print_elapsed(label, started)


def print_elapsed(label: str, started: float) -> None:
    print(f"  {label:<40}{time.perf_counter() - started:6.1f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, nargs="+", default=SIZES)
    for people in parser.parse_args().people:
        with tempfile.TemporaryDirectory() as directory:
            root = crcrisk.simulate_biobank(Path(directory) / "project", people=people, seed=SEED)
            print(f"{people:,} people")
            with serve_ui(root) as port:
                launch_run(port, "refresh, from nothing")
                launch_run(port, "refresh, nothing stale")
                change_cohort_setting(root)
                launch_run(port, "the cohort alone, its setting changed", "symptomatic.cohort")


if __name__ == "__main__":
    main()
