"""`crcrisk score` against plink2, as whole processes on all cores. Needs 6 GB of disk.

crcrisk starts from gzipped Catalog files; plink2 is given its weights ready-made.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks import scoring_inputs as inputs
from benchmarks.scoring_inputs import INPUT_DIRECTORY, create_once
from benchmarks.timing import CRCRISK, time_process
from crcrisk.simulate.genotype_files import write_bed, write_bgen

PEOPLE, CALLS, DOSAGES, VCF_RECORDS = 65_536, 100_000, 20_000, 8_000

Source = tuple[Path, list[str | Path]]
"""A genotype file, and how plink2 is told to read it."""


def prepare_bed() -> Source:
    blocks = inputs.simulate_genotypes(PEOPLE, CALLS, imputed=False)
    path = create_once(
        INPUT_DIRECTORY / "calls.bed",
        lambda p: write_bed(p, inputs.build_person_ids(PEOPLE), blocks),
    )
    return path, ["--bfile", path.with_suffix("")]


def prepare_bgen() -> Source:
    ids, blocks = (
        inputs.build_person_ids(PEOPLE),
        inputs.simulate_genotypes(PEOPLE, DOSAGES, imputed=True),
    )
    path = create_once(
        INPUT_DIRECTORY / "imputed.bgen", lambda p: write_bgen(p, ids, blocks, compression_level=6)
    )
    return path, ["--bgen", path, "ref-first", "--sample", path.with_suffix(".sample")]


def prepare_pgen(source: Callable[[], Source]) -> Source:
    original, read_options = source()
    prefix = original.with_suffix("")
    path = create_once(
        prefix.with_suffix(".pgen"),
        lambda _: inputs.run_plink2(*read_options, "--make-pgen", "--out", prefix),
    )
    return path, ["--pfile", prefix]


def prepare_vcf() -> Source:
    records = ["--chr", "1", "--to-bp", str(inputs.build_variant(VCF_RECORDS - 1).position)]
    export = ["--export", "vcf", "bgz", "vcf-dosage=DS-force", "id-paste=iid"]

    def export_vcf(_: Path) -> None:
        inputs.run_plink2(
            *prepare_pgen(prepare_bgen)[1], *records, *export, "--out", INPUT_DIRECTORY / "imputed"
        )

    path = create_once(INPUT_DIRECTORY / "imputed.vcf.gz", export_vcf)
    return path, ["--vcf", path, "dosage=DS"]


@dataclass(frozen=True)
class Workload:
    description: str
    source: Callable[[], Source]
    variants: int
    score_count: int
    target_ratio: float

    def prepare_scores(self) -> Path:
        count = self.variants
        mixed = [count * 9 // 10] * 26 + [count // 20] * 50 + [count // 500] * 180
        panels = inputs.draw_panels(count, mixed if self.score_count > 1 else [count])
        directory = INPUT_DIRECTORY / f"{self.score_count}x{count}"
        return create_once(directory, lambda path: inputs.write_scores(path, count, panels))


WORKLOADS = {
    "bed": Workload("100,000 hard calls (bed), one score", prepare_bed, CALLS, 1, 4),
    "bed-256": Workload("100,000 hard calls (bed), 256 scores", prepare_bed, CALLS, 256, 4),
    "pgen-calls": Workload(
        "100,000 hard calls (pgen), one score", lambda: prepare_pgen(prepare_bed), CALLS, 1, 4
    ),
    "pgen-256": Workload(
        "20,000 pgen dosages, 256 scores", lambda: prepare_pgen(prepare_bgen), DOSAGES, 256, 2.5
    ),
    "bgen": Workload("20,000 8-bit BGEN dosages, one score", prepare_bgen, DOSAGES, 1, 2.5),
    "vcf": Workload("8,000 VCF dosages (bgzip), one score", prepare_vcf, VCF_RECORDS, 1, 1),
}


def compare_with_plink2(workload: Workload, repeats: int) -> None:
    (genotypes, read_options), scores = workload.source(), workload.prepare_scores()
    out, reference_path = INPUT_DIRECTORY / "crcrisk.tsv", INPUT_DIRECTORY / "plink2"
    command: list[str | Path] = [CRCRISK, "score", "--genotypes", genotypes, "--scores", scores]
    time_process([*command, "--out", out])  # Fills the page cache for both, and Numba's cache.
    actual = time_process([*command, "--out", out], repeats=repeats)
    scoring = inputs.build_plink2_options(scores, workload.score_count, reference_path)
    reference = time_process(["plink2", *read_options, *scoring], repeats=repeats)
    error = inputs.compute_max_error(out, reference_path.with_suffix(".sscore"))
    ratio = reference.wall_seconds / actual.wall_seconds
    print(
        f"| {workload.description} | {actual} | {reference} "
        f"| {ratio:.1f}x | {workload.target_ratio:g}x | {error:.0e} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=WORKLOADS, action="append")
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    print(f"| {PEOPLE:,} people | crcrisk | plink2 | Ratio | Target | Worst difference, SD |")
    print("|---|---|---|---|---|---|")
    for name in options.only or WORKLOADS:
        compare_with_plink2(WORKLOADS[name], options.repeats)


if __name__ == "__main__":
    main()
