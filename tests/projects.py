"""Small projects for tests, written from text and built without starting Dagster."""

import math
import subprocess
import sys
from itertools import chain
from pathlib import Path
from textwrap import dedent

from crcrisk.engine.execution.dry_run import infer_schemas
from crcrisk.engine.sql.database import fetch_rows
from crcrisk.project.init import init
from crcrisk.project.maintenance import open_locked_project
from crcrisk.project.paths import ProjectPaths
from crcrisk.project.publishing import copy_release_files, publish_project

CRCRISK = [sys.executable, "-m", "crcrisk"]

PARTICIPANTS = """\
eid,p31,p34,p52,p53_i0,p54_i0,p191,p22006,p40005_i0,p40006_i0
9100001,0,1950,6,2008-01-01,11010,,1,2010-06-01,C187
9100002,1,1950,6,2008-01-01,11010,,1,,
9100003,1,1955,1,2008-01-01,11003,,1,,
9100004,0,1960,1,2008-01-01,11004,,1,,
9100005,0,1945,1,2008-01-01,11010,,1,,
"""
GP_CLINICAL = """\
eid,data_provider,event_dt,read_2,read_3,value1,value2,value3
9100001,1,01/01/2010,1969.,,,,
9100002,1,01/02/2010,19EA.,,,,
9100003,4,01/03/2010,1969.,,,,
9100004,2,01/04/2010,423..,,,105,g/L
9100005,1,01/05/2010,H33..,,,,
"""


def write_files(root, files):
    for name, content in files.items():
        path = Path(root) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())


def create_ukb_project(root, files=None, settings=None):
    """Create a project of five participants. `files` adds to or replaces its input files."""
    extract = {"participants.csv": PARTICIPANTS, "gp_clinical.csv": GP_CLINICAL, **(files or {})}
    write_files(root / "ukb", {name: text for name, text in extract.items() if text is not None})
    init(root, ukb=root / "ukb", settings=settings)
    return root


def query_tables(root, query, tables):
    """Build only `tables`, and return the rows of `query`."""
    with open_locked_project(root) as project:
        project.builder.build_and_check(tables)
        project.builder.attach_tables(tables)
        return fetch_rows(project.builder.connection, query)


def read_rows(root, table):
    return query_tables(root, f"from {table} order by all", [table])


def build_project(root):
    """Refresh the project at `root` without Dagster. Return the names of the stale nodes."""
    with open_locked_project(root) as project:
        stale = {node.name for node in project.list_stale_nodes(project.graph.nodes)}
        infer_schemas(project.builder)
        project.builder.build_and_check(project.graph.tables)
        publish_project(project)
        copy_release_files(project.paths)
        return stale


def read_release_tables(release):
    """Return the rows of every table in `release`, apart from the build metadata."""
    with release.connect() as connection:
        names = fetch_rows(connection, "select table_name from meta.builds where released")
        return {
            name: connection.sql(f"from {name} order by all").fetchall()
            for name in (row["table_name"] for row in names)
        }


def find_differing_tables(first_root, second_root, tolerance):
    """List the tables that differ between two current releases by more than `tolerance`."""

    def are_values_close(a, b):
        if isinstance(a, float) and isinstance(b, float):
            return math.isclose(a, b, rel_tol=tolerance, abs_tol=tolerance) or (a != a and b != b)
        return a == b

    first_tables, second_tables = (
        read_release_tables(ProjectPaths.from_directory(root).releases.find_release())
        for root in (first_root, second_root)
    )
    assert first_tables.keys() == second_tables.keys()
    return [
        name
        for name in first_tables
        if len(first_tables[name]) != len(second_tables[name])
        or not all(
            map(
                are_values_close,
                chain(*first_tables[name]),
                chain(*second_tables[name]),
                strict=False,
            )
        )
    ]


def run_command(*arguments, cwd=None):
    command = [*CRCRISK, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, check=False)


def replace_in_file(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))
