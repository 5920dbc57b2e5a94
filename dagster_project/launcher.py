"""Serving Dagster's UI and daemon for a project, with definitions that follow its edits."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

from crcrisk.errors import CrcriskError
from crcrisk.project.paths import ProjectPaths
from crcrisk.project.project import Project
from crcrisk.project.python_nodes import PYTHON_DIRECTORY
from dagster_project.definitions import PROJECT_VARIABLE
from dagster_project.instance import (
    get_dagster_home,
    is_home_prepared,
    link_dagster_home,
    prepare_home,
)

_LOOPBACK = "127.0.0.1"
_POLL_INTERVAL_SECONDS = 2
_RELOAD_TIMEOUT_SECONDS = 300


def serve_ui(project: Project, port: int) -> None:
    """Run `dagster dev` on `port` until SIGINT or SIGTERM."""
    paths = project.paths
    with socket.socket() as probe:
        if probe.connect_ex((_LOOPBACK, port)) == 0:
            raise CrcriskError(f"Port {port} is in use. Choose another with --port.")
    if not is_home_prepared(get_dagster_home(paths)):
        with paths.acquire_lock():
            prepare_home(paths)
    print(
        f"Dagster's UI is starting at http://{_LOOPBACK}:{port}. Stop it with Ctrl-C.", flush=True
    )
    # A background job starts with SIGINT ignored, which Dagster would inherit for both signals.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with (
        link_dagster_home(get_dagster_home(paths)) as home,
        _start_server(paths, home, port) as server,
    ):
        try:
            _reload_on_changes(server, paths, port)
        except KeyboardInterrupt:
            return
        finally:
            server.terminate()
            server.wait()
    raise CrcriskError(f"Dagster stopped with exit status {server.returncode}.")


def _start_server(paths: ProjectPaths, home: Path, port: int) -> subprocess.Popen[bytes]:
    environment = os.environ | {
        "DAGSTER_HOME": str(home),
        "DAGSTER_DISABLE_TELEMETRY": "1",
        # The warning recommends `dg dev`, which needs another package and project layout.
        "PYTHONWARNINGS": "ignore:Function `dev_command` is superseded",
        PROJECT_VARIABLE: str(paths.root),
    }
    command = [sys.executable, "-m", "dagster", "dev", "-m", "dagster_project.definitions"]
    options = ["--host", _LOOPBACK, "--port", str(port), "--log-level", "warning"]
    # In its home, Dagster finds no other dagster.yaml or .env. In its own process group, it
    # receives one signal on Ctrl-C: a second would abort its shutdown.
    return subprocess.Popen([*command, *options], cwd=home, env=environment, process_group=0)


def _reload_on_changes(server: subprocess.Popen[bytes], paths: ProjectPaths, port: int) -> None:
    """Reload the definitions after each edit and each run, until `server` exits."""
    loaded = previous = _read_modification_times(paths)
    while True:
        with suppress(subprocess.TimeoutExpired):
            server.wait(_POLL_INTERVAL_SECONDS)
            return
        with suppress(OSError, http.client.HTTPException):  # The server may still be starting.
            current = _read_modification_times(paths)
            if current == previous != loaded:
                _request_reload(port)
                loaded = current
            previous = current


def _read_modification_times(paths: ProjectPaths) -> dict[Path, int]:
    files = [
        paths.settings_file,
        paths.run_marker,
        *(paths.root / "sql").rglob("[!.]*"),
        *(paths.root / PYTHON_DIRECTORY).rglob("*.py"),
    ]
    return {path: path.stat().st_mtime_ns for path in files if path.is_file()}


def _request_reload(port: int) -> None:
    body = json.dumps({"query": "mutation { reloadWorkspace { __typename } }"})
    with closing(http.client.HTTPConnection(_LOOPBACK, port, _RELOAD_TIMEOUT_SECONDS)) as client:
        client.request("POST", "/graphql", body, {"Content-Type": "application/json"})
        client.getresponse().read()
