"""2,187 scores and 100 million weights under a 4 GB cap, for the multi-score paper's 64,665 people.

Runs a quarter, a half and all of the scores, then projects the whole Catalog. Needs 12 GB of disk.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks import scoring_inputs as inputs
from benchmarks.scoring_inputs import INPUT_DIRECTORY, create_once
from benchmarks.timing import CRCRISK, time_process
from crcrisk.simulate.genotype_files import write_bed

PEOPLE, VARIANTS = 64_665, 250_000
CATALOG_ROWS = 687_000_000
"""In the scores released by 8 November 2022, by the PGS Catalog's metadata."""
CAP_KB = 4_000_000_000 // 1024
# As in the Catalog: a few genome-wide scores, many on one smaller panel, and most of them small.
PANELS = [
    *inputs.draw_panels(VARIANTS, [237_000] * 4),
    *inputs.draw_panels(inputs.draw_panels(VARIANTS, [112_500])[0], [107_500] * 7),
    *inputs.draw_panels(VARIANTS, [7_500] * 14),
]
COPIES = [15] * 4 + [100] * 7 + [102] * 13 + [101]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fractions", type=float, nargs="+", default=[0.25, 0.5, 1])
    options = parser.parse_args()
    blocks = inputs.simulate_genotypes(PEOPLE, VARIANTS, imputed=False)
    bed = create_once(
        INPUT_DIRECTORY / "cohort.bed",
        lambda p: write_bed(p, inputs.build_person_ids(PEOPLE), blocks),
    )
    scores = create_once(
        INPUT_DIRECTORY / "catalog", lambda p: inputs.write_scores(p, VARIANTS, PANELS, COPIES)
    )
    plink2_options = inputs.build_plink2_options(scores, len(PANELS), INPUT_DIRECTORY / "cohort")
    expected = create_once(
        INPUT_DIRECTORY / "cohort.sscore",
        lambda _: inputs.run_plink2("--bfile", bed.with_suffix(""), *plink2_options),
    )

    rows, seconds = [], []
    print("| Scores | Rows | crcrisk | Seconds per million rows | Worst difference, SD |")
    print("|---|---|---|---|---|")
    for fraction in options.fractions:
        copies = [round(count * fraction) for count in COPIES]
        paths = [
            path
            for number, path in _index_scoring_files(scores)
            if number // len(PANELS) < copies[number % len(PANELS)]
        ]
        out = INPUT_DIRECTORY / "crcrisk.tsv"
        capped = ["sh", "-c", f'ulimit -d {CAP_KB} && exec "$@"', "sh", str(CRCRISK), "score"]
        files = [f"--scores={path}" for path in paths]
        timing = time_process([*capped, f"--genotypes={bed}", *files, f"--out={out}"])
        rows.append(sum(count * len(panel) for count, panel in zip(copies, PANELS, strict=True)))
        seconds.append(timing.wall_seconds)
        rate, error = seconds[-1] / rows[-1] * 1e6, inputs.compute_max_error(out, expected)
        print(
            f"| {len(paths):,} | {rows[-1]:,} | {timing} | {rate:.2f} | {error:.0e} |", flush=True
        )
    if len(rows) > 1:
        minutes = np.polyval(np.polyfit(rows, seconds, 1), CATALOG_ROWS) / 60
        print(f"\nProjected along that line to {CATALOG_ROWS:,} rows: {minutes:.0f} minutes.")


def _index_scoring_files(directory: Path) -> list[tuple[int, Path]]:
    return [(int(path.name[3:9]) - 1, path) for path in sorted(directory.iterdir())]


if __name__ == "__main__":
    main()
