"""201 variants from an indexed BGEN of 487,409 people, as the rest of the file grows."""

import sqlite3
import struct
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import scoring_inputs as inputs
from benchmarks.scoring_inputs import INPUT_DIRECTORY, create_once
from benchmarks.timing import CRCRISK, time_process
from crcrisk.simulate.genotype_files import write_bgen

PEOPLE, SCORED = 487_409, 201
FILLER_COUNTS = (1, 100_000, 1_000_000)


def write_padded_bgen(path: Path, filler_count: int) -> None:
    """The scored variants, then copies of one record that does not vary, which is small."""
    filler = inputs.build_variant(SCORED)
    blocks = [
        *inputs.simulate_genotypes(PEOPLE, SCORED, imputed=True),
        ([filler], np.zeros((1, PEOPLE))),
    ]
    write_bgen(path, inputs.build_person_ids(PEOPLE), blocks, compression_level=6)
    with path.open("r+b") as bgen, closing(sqlite3.connect(f"{path}.bgi")) as index:
        query = "SELECT * FROM Variant WHERE position = ?"
        chromosome, _, *names, offset, size = index.execute(query, [filler.position]).fetchone()
        bgen.seek(offset)
        before, _, after = bgen.read().partition(struct.pack("<I", filler.position))
        for position in range(filler.position + 1, filler.position + filler_count):
            entry = (chromosome, position, *names, bgen.tell(), size)
            index.execute("INSERT INTO Variant VALUES (?, ?, ?, ?, ?, ?, ?, ?)", entry)
            bgen.write(before + struct.pack("<I", position) + after)
        file_size = bgen.tell()
        bgen.seek(8)
        bgen.write(struct.pack("<I", SCORED + filler_count))
        bgen.seek(0)
        update = "UPDATE Metadata SET file_size = ?, first_1000_bytes = ?"
        index.execute(update, [file_size, bgen.read(1000)])
        index.commit()


def main() -> None:
    panel = inputs.draw_panels(SCORED, [SCORED])
    scores = create_once(
        INPUT_DIRECTORY / f"1x{SCORED}", lambda path: inputs.write_scores(path, SCORED, panel)
    )
    paths = [
        create_once(
            INPUT_DIRECTORY / f"biobank_and_{filler_count}.bgen",
            partial(write_padded_bgen, filler_count=filler_count),
        )
        for filler_count in FILLER_COUNTS
    ]
    read_options: list[str | Path] = [
        "--bgen",
        paths[0],
        "ref-first",
        "--sample",
        paths[0].with_suffix(".sample"),
    ]
    reference = time_process(
        [
            "plink2",
            *read_options,
            *inputs.build_plink2_options(scores, 1, INPUT_DIRECTORY / "plink2"),
        ]
    )
    print("| Variants in the file | crcrisk | Worst difference from plink2, SD |\n|---|---|---|")
    for filler_count, path in zip(FILLER_COUNTS, paths, strict=True):
        out = INPUT_DIRECTORY / "crcrisk.tsv"
        timing = time_process(
            [CRCRISK, "score", "--genotypes", path, "--scores", scores, "--out", out], repeats=3
        )
        error = inputs.compute_max_error(out, INPUT_DIRECTORY / "plink2.sscore")
        print(f"| {SCORED + filler_count:,} | {timing} | {error:.0e} |", flush=True)
    print(f"\nplink2, which reads no index, on the smallest file: {reference}")


if __name__ == "__main__":
    main()
