"""Simulated genotypes and scoring files for the scoring benchmarks, kept between runs."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import deflate
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from crcrisk.simulate.genotype_files import Block, Variant

Rows = NDArray[np.int64]

INPUT_DIRECTORY = Path(tempfile.gettempdir()) / "crcrisk-scoring-benchmark"
# plink2 prints six digits, and rounds dosages to 1/16384 as it imports them.
_TOLERANCE = 5e-4
_ALLELES = [("A", "G"), ("C", "T"), ("G", "A"), ("T", "G")]
_DISTINCT_VARIANTS = 251
_HEADER = "rsID\tchr_name\tchr_position\teffect_allele\tother_allele\teffect_weight\n"


def build_variant(number: int) -> Variant:
    return Variant("1", 1000 + 100 * number, f"rs{number + 1}", *_ALLELES[number % 4])


def build_person_ids(people: int) -> list[str]:
    return [str(1_000_000 + number) for number in range(people)]


def simulate_genotypes(people: int, variants: int, *, imputed: bool) -> Iterator[Block]:
    """Common variants. Hard calls are 1% missing; a fifth of imputed dosages are uncertain."""
    random = np.random.default_rng(1)
    shape = (_DISTINCT_VARIANTS, 2 * people)
    pool = np.empty(shape, np.float32)
    for row in pool:
        row[:] = random.binomial(2, random.uniform(0.02, 0.5), len(row))
        if imputed:
            uncertainty = random.exponential(0.08, len(row)) * (random.random(len(row)) < 0.2)
            toward = np.where(row == 1, random.choice([-1, 1], len(row)), 1 - row)
            row += toward * np.minimum(uncertainty, 1)
        else:
            row[random.random(len(row)) < 0.01] = np.nan
    # A window on a pooled row replaces a fresh draw, which would take far longer.
    for number in range(variants):
        start = random.integers(people)
        yield [build_variant(number)], pool[None, number % len(pool), start : start + people]


def write_scores(
    directory: Path, variants: int, variant_panels: Sequence[Rows], copies: Sequence[int] = ()
) -> None:
    """A gzipped Catalog file for each panel of variants, and plink2's matrix of them all.

    With `copies`, each panel's weights are written under that many ids.
    """
    random = np.random.default_rng(2)
    sites = [build_variant(number) for number in range(variants)]
    alleles = [(s.alt, s.ref) if random.random() < 0.5 else (s.ref, s.alt) for s in sites]
    starts = [
        f"{site.rsid}\t{site.chromosome}\t{site.position}\t{effect}\t{other}\t"
        for site, (effect, other) in zip(sites, alleles, strict=True)
    ]
    weights = np.array([f"{weight:.6e}" for weight in random.normal(0, 0.01, 100_000)], object)
    matrix = np.full((variants, len(variant_panels)), "0", object)
    directory.mkdir(exist_ok=True)
    for column, rows in enumerate(variant_panels):
        matrix[rows, column] = selected_weights = random.choice(weights, len(rows))
        lines = "".join(
            [f"{starts[r]}{w}\n" for r, w in zip(rows.tolist(), selected_weights, strict=True)]
        )
        body = deflate.gzip_compress((_HEADER + lines).encode(), 4)
        for copy in range(copies[column] if copies else 1):
            name = f"PGS{copy * len(variant_panels) + column + 1:06}"
            header = f"#format_version=2.0\n#pgs_id={name}\n#genome_build=GRCh37\n"
            (directory / f"{name}.txt.gz").write_bytes(
                deflate.gzip_compress(header.encode()) + body
            )
    with get_plink_weights_path(directory).open("w") as file:
        for site, (effect, _), row in zip(sites, alleles, matrix, strict=True):
            file.write("\t".join([site.rsid, effect, *row]) + "\n")


def get_plink_weights_path(scores: Path) -> Path:
    return scores.with_suffix(".plink")


def draw_panels(variants: int | Rows, sizes: Sequence[int]) -> list[Rows]:
    random = np.random.default_rng(len(sizes))
    return [np.sort(random.choice(variants, size, replace=False)) for size in sizes]


def create_once(path: Path, make: Callable[[Path], object]) -> Path:
    """Create `path` with `make`, unless an earlier run completed it."""
    done = path.with_name(f"{path.name}.done")
    if not done.exists():
        print(f"Making {path} ...", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        make(path)
        done.touch()
    return path


def compute_max_error(actual: Path, reference: Path) -> float:
    """The largest difference from plink2's columns of sums, in SDs of the score."""
    expected = pd.read_csv(reference, sep="\t").filter(like="_SUM").to_numpy()
    actual_values = pd.read_csv(
        actual, sep="\t", usecols=range(1, 1 + expected.shape[1])
    ).to_numpy()
    error = float((np.abs(actual_values - expected) / expected.std(axis=0)).max())
    if not error < _TOLERANCE:
        raise SystemExit(f"{actual} differs from {reference} by {error:.1e} SD.")
    return error


def run_plink2(*arguments: str | Path) -> None:
    subprocess.run(["plink2", *map(str, arguments)], check=True, capture_output=True)


def build_plink2_options(scores: Path, count: int, out: Path) -> list[str | Path]:
    columns = ["--score-col-nums", f"3-{count + 2}" if count > 1 else "3"]
    return ["--score", get_plink_weights_path(scores), "cols=scoresums", *columns, "--out", out]
