"""Scoring files for invented traits: several to a trait, and some that the study must drop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from crcrisk.simulate.genotype_files import Variant
from crcrisk.simulate.variants import COLORECTAL_CANCER, format_scoring_file, format_scoring_row
from crcrisk.stats.inference import Floats

TRAITS = 60
PREDICTIVE_TRAITS = 6
"""The number of leading traits that raise the risk. The first trait is polyps."""
SCORES_PER_TRAIT = 4
KNOWN_LOCI, GENOME_WIDE = "simulated_known_loci", "simulated_genome_wide"
BIOBANK = "SIMBANK"
METADATA_FILE = "development_samples.csv"
_VARIANTS_PER_TRAIT = 150
_COMMON_FACTORS = 6


@dataclass(frozen=True)
class _Score:
    name: str
    trait: str
    trait_id: str
    weights: Floats
    """Per SD of each variant's dosage."""
    absent_fraction: float = 0.02
    cohort: str = "SIMCONSORTIUM"
    licence: str = ""


def draw_trait_effects(rng: np.random.Generator, variants: int) -> Floats:
    """Draw a matrix of traits by `variants`. Common factors make the traits correlated."""

    def draw_sparse_effects(row_count: int) -> Floats:
        is_selected = rng.random((row_count, variants)) < _VARIANTS_PER_TRAIT / variants
        return np.asarray(is_selected * rng.normal(size=(row_count, variants)))

    factors = draw_sparse_effects(_COMMON_FACTORS)[np.arange(TRAITS) % _COMMON_FACTORS]
    return draw_sparse_effects(TRAITS) + rng.uniform(-0.7, 0.7, (TRAITS, 1)) * factors


def write_library(
    rng: np.random.Generator,
    variants: Sequence[Variant],
    dosage_sds: Floats,
    traits: Floats,
    known_loci: Floats,
    all_effects: Floats,
    directory: Path,
) -> None:
    def estimate_effects(effects: Floats, noise: float, fraction: float = 1) -> Floats:
        """Return a `fraction` of `effects`, with estimation error of relative size `noise`."""
        is_detected = (effects != 0) & (rng.random(len(effects)) < fraction)
        error = rng.normal(0, noise * np.sqrt(np.square(effects[is_detected]).mean()), len(effects))
        return np.where(is_detected, effects + error, 0)

    scores = [
        _Score(
            f"SIM{number * SCORES_PER_TRAIT + version + 1:04}",
            f"Trait {number + 1}" if number else "Benign neoplasm of colon",
            f"SIM_{number + 1:07}" if number else "MONDO_0002278",
            estimate_effects(effects, rng.uniform(0.2, 0.8), rng.uniform(0.6, 1)),
            licence="CC BY-NC 4.0" * (number % 10 == 1),
        )
        for number, effects in enumerate(traits)
        for version in range(SCORES_PER_TRAIT)
    ]
    positions: Sequence[int]
    for positions, fraction in ((range(31, 200, 16), 0.4), ((50, 90), 1.0)):
        for score_index in positions:
            scores[score_index] = replace(scores[score_index], absent_fraction=fraction)
    for positions, cohort in (((7, 70, 140), f"SIMCONSORTIUM|{BIOBANK}"), (range(100, 110), "")):
        for score_index in positions:
            scores[score_index] = replace(scores[score_index], cohort=cohort)
    scores += [
        _Score(KNOWN_LOCI, *COLORECTAL_CANCER, estimate_effects(known_loci, 0.2)),
        _Score(
            GENOME_WIDE,
            *COLORECTAL_CANCER,
            known_loci + estimate_effects(all_effects - known_loci, 1.5) / 3,
        ),
        _Score("SIM0901", "Colon cancer", "EFO_1001950", estimate_effects(known_loci, 0.6)),
        _Score(
            "SIM0902", "Gastrointestinal cancer", "EFO_1000218", estimate_effects(known_loci, 1.5)
        ),
    ]
    for score in scores:
        text = _render_scoring_file(rng, score, variants, dosage_sds)
        (directory / "scores" / f"{score.name}.txt").write_text(text)
    samples = {
        "Polygenic Score (PGS) ID": [score.name for score in scores],
        "Stage of PGS Development": "Source of Variant Associations (GWAS)",
        "Cohort(s)": [score.cohort for score in scores],
    }
    pd.DataFrame(samples).to_csv(directory / METADATA_FILE, index=False)


def _render_scoring_file(
    rng: np.random.Generator, score: _Score, variants: Sequence[Variant], dosage_sds: Floats
) -> str:
    used = np.flatnonzero(score.weights)
    rows = []
    absent = rng.permutation(len(used)) < round(score.absent_fraction * len(used))
    for index, is_absent in zip(used.tolist(), absent.tolist(), strict=True):
        variant, weight = variants[index], score.weights[index] / dosage_sds[index]
        if is_absent:
            variant = replace(variant, rsid=f"rs7{index:08d}", position=variant.position + 1)
        rows.append(format_scoring_row(variant, weight > 0, abs(weight)))
    return format_scoring_file(score.name, score.trait, score.trait_id, rows, score.licence)
