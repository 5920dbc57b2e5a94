"""Raw GP text to `symptomatic.eligibility` on Spark and on DuckDB, on this machine's cores.

python -m benchmarks.spark [--fractions 0.1 1]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import crcrisk
from benchmarks.records import simulate_benchmark_biobank
from benchmarks.timing import CRCRISK, time_process


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fractions", type=float, nargs="+", default=[0.1, 1], help="of full size")
    for fraction in parser.parse_args().fractions:
        extract, cohorts = simulate_benchmark_biobank(fraction) / "data" / "ukb", []
        for engine in ("duckdb", "spark"):
            with tempfile.TemporaryDirectory() as root:
                crcrisk.init(root, ukb=extract)
                command = ["run", f"--engine={engine}", "--select=symptomatic.eligibility"]
                timing = time_process([CRCRISK, *command], cwd=Path(root))
                query = "from symptomatic.eligibility order by person_id"
                cohorts.append(crcrisk.sql(query, root, draft=True))
            print(f"{len(cohorts[0]):,} people, {engine:<7}{timing.wall_seconds:.0f} s", flush=True)
        if not cohorts[0].equals(cohorts[1]):
            sys.exit("The cohorts differ.")


if __name__ == "__main__":
    main()
