"""Write a query's rows to a file with `crcrisk sql --out`, and with DuckDB's own COPY.

python -m benchmarks.query_output PROJECT [--rows 1000000]
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import CRCRISK, time_process

_DUCKDB_COPY = """
import duckdb, sys
duckdb.connect(sys.argv[1], read_only=True).execute(f"copy ({sys.argv[2]}) to '{sys.argv[3]}'")
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path, help="a released project with at least --rows events")
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    project, query = arguments.project, f"from records.events limit {arguments.rows}"
    with tempfile.TemporaryDirectory() as directory:
        for suffix in ("csv", "parquet"):
            out = Path(directory) / f"events.{suffix}"
            commands: dict[str, list[str | Path]] = {
                "crcrisk": [CRCRISK, "sql", "--project", project, "--out", out, query],
                "DuckDB": [
                    sys.executable,
                    "-c",
                    _DUCKDB_COPY,
                    project / "crcrisk.duckdb",
                    query,
                    out,
                ],
            }
            for label, command in commands.items():
                timings = []
                for _ in range(3):
                    out.unlink(missing_ok=True)
                    timings.append(time_process(command))
                print(f"{suffix}, {label}: {min(timings, key=lambda timing: timing.wall_seconds)}")


if __name__ == "__main__":
    main()
