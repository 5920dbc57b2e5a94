"""Alleles, genotype calls and scoring files for the two simulated panels."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from crcrisk.simulate.genotype_files import Variant

AUTOSOMES = 22
COLORECTAL_CANCER = "Colorectal cancer", "MONDO_0005575"
# A/T and C/G, which matching drops by default, are omitted so that the true score is computed.
_ALLELES = ("AC", "AG", "CA", "CT", "GA", "GT", "TC", "TG")


def draw_variant(rng: np.random.Generator, chromosome: int, position: int, rsid: str) -> Variant:
    ref, alt = rng.choice(_ALLELES)
    return Variant(str(chromosome), position, rsid, ref, alt)


def draw_calls(rng: np.random.Generator, frequency: NDArray[np.float32]) -> NDArray[np.int8]:
    """Draw a count of ALT alleles for each value of `frequency`."""
    return np.asarray((rng.random((2, *frequency.shape), np.float32) < frequency).sum(0, np.int8))


def format_scoring_row(variant: Variant, counts_alt: bool, weight: float) -> str:
    effect, other = (variant.alt, variant.ref) if counts_alt else (variant.ref, variant.alt)
    locus = f"{variant.chromosome}\t{variant.position}"
    return f"{variant.rsid}\t{locus}\t{effect}\t{other}\t{weight:.5g}"


def format_scoring_file(
    name: str, trait: str, trait_id: str, rows: Sequence[str], licence: str = ""
) -> str:
    lines = [
        "###PGS CATALOG SCORING FILE",
        "#format_version=2.0",
        f"#pgs_id={name}",
        f"#trait_reported={trait} (simulated)",
        f"#trait_efo={trait_id}",
        "#genome_build=GRCh37",
        f"#variants_number={len(rows)}",
        "#weight_type=beta",
        *[f"#license={licence}"] * bool(licence),
        "rsID\tchr_name\tchr_position\teffect_allele\tother_allele\teffect_weight",
        *rows,
    ]
    return "\n".join([*lines, ""])
