"""Edge-case inputs, and the commands that need no project, as whole processes.

python -m benchmarks.corners
"""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import crcrisk
from benchmarks.timing import CRCRISK, Timing, time_process

PEOPLE, WIDTH, FILES, PAIRS, ROWS = 24_000, 30_000, 1_000, 100_000, 1_000_000
_UNUSED_FIELDS = 100_000
R_WIDE = """
suppressMessages(library(data.table)); setDTthreads(0)
invisible(fread(commandArgs(TRUE)[1], select = 1:as.integer(commandArgs(TRUE)[2]), quote = ""))
"""


def add_unused_columns(extract: Path) -> None:
    """Widen the participant table of `extract` to 30,000 columns, a tenth of them filled."""
    path = extract / "participants.tsv"
    header, *rows = path.read_text().splitlines()
    extra = range(_UNUSED_FIELDS, _UNUSED_FIELDS + WIDTH - header.count("\t") - 1)
    cells = "".join("\t" if field % 10 else f"\t{field / 977:.3f}" for field in extra)
    with path.open("w") as file:
        print(header + "".join(f"\tp{field}_i0" for field in extra), file=file)
        file.writelines(f"{row}{cells}\n" for row in rows)
    peer = time_process(["Rscript", "-e", R_WIDE, path, str(header.count("\t") + 1)])
    print(f"{'data.table, only reading those columns':<48}{peer}")


def split_gp_file(extract: Path) -> None:
    path = extract / "gp_clinical.txt"
    header, *rows = path.read_bytes().splitlines(keepends=True)
    for number in range(FILES):
        path.with_stem(f"gp_{number}").write_bytes(header + b"".join(rows[number::FILES]))
    path.unlink()


def add_random_relatives(extract: Path) -> None:
    """Give each person in `extract` about eight random relatives: one connected component."""
    ids = pd.read_csv(extract / "participants.tsv", sep="\t", usecols=["eid"])["eid"]
    pairs = np.unique(np.sort(np.random.default_rng(0).choice(ids, (PAIRS, 2))), axis=0)
    table = pd.DataFrame(pairs, columns=["ID1", "ID2"]).query("ID1 != ID2").assign(Kinship=0.25)
    table.to_csv(extract / "ukb_rel.dat", sep=" ", index=False)


def time_eligibility(simulated: Path, reshape: Callable[[Path], None]) -> Timing:
    with tempfile.TemporaryDirectory() as directory:
        extract = Path(shutil.copytree(simulated / "data" / "ukb", Path(directory) / "ukb"))
        reshape(extract)
        crcrisk.init(directory, ukb=extract)
        return time_process(
            [CRCRISK, "run", "--select=symptomatic.eligibility"], cwd=Path(directory)
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        root, rows, out = (Path(directory) / name for name in ("demo", "rows.csv", "out.csv"))
        crcrisk.demo(root, people=PEOPLE)
        shapes: dict[str, Callable[[Path], None]] = {
            f"eligibility of {PEOPLE:,} people": lambda _: None,
            f"the same, from {WIDTH:,} columns": add_unused_columns,
            f"the same, from {FILES:,} files of GP records": split_gp_file,
            f"the same, with {PAIRS:,} pairs of relatives": add_random_relatives,
        }
        for label, reshape in shapes.items():
            print(f"{label:<48}{time_eligibility(root, reshape)}", flush=True)

        model = root / "models" / "symptomatic_final.json"
        for command, table in (
            (["predict", str(model)], "symptomatic.cohort"),
            (["guidelines"], "records.polyps"),
        ):
            sample = crcrisk.sql(f"from {table}", root)
            for count in (100, ROWS):
                position = np.arange(count)
                copies = sample.iloc[position % len(sample)].copy()
                copies["person_id"] += "-" + (position // len(sample)).astype(str).astype(object)
                copies.to_csv(rows, index=False)
                timing = time_process([CRCRISK, *command, rows, "--out", out], repeats=2)
                print(f"{f'{command[0]}, {count:,} rows':<48}{timing}", flush=True)


if __name__ == "__main__":
    main()
