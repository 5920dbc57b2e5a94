"""Convert the FORMAT fields of a VCF or BCF record to dosages from 0 to 2.

The order of preference for each person is DS, HDS, GP, GT. `calls` starts as the dosages from GT,
and `ploidy` as its allele counts. A matrix of `values` has one row per person, padded with NaN;
a malformed value is negative. A dosage is `MISSING` if absent and NaN if malformed.
"""

import numpy as np
from numpy.typing import NDArray

from crcrisk.compiled import compile_inline, compile_kernel
from crcrisk.genetics.genotypes.base import MISSING

Values = NDArray[np.float32]
Ploidies = NDArray[np.uint8]

_MAX_PROBABILITY = 1.005
"""Allows for rounding."""


@compile_inline
def _count_values(values: Values, person: int) -> int:
    count = 0
    while count < values.shape[1] and not np.isnan(values[person, count]):
        count += 1
    return count


@compile_kernel
def read_alt_dosages(values: Values, allele_index: int, allele_count: int, dosages: Values) -> None:
    """Fill `dosages` from DS, which has one value per ALT allele; for REF, with their sum."""
    for i in range(len(dosages)):
        dosage = MISSING
        if _count_values(values, i) == allele_count - 1:
            dosage = 0.0
            for alt in range(1, allele_count):
                if allele_index in (0, alt):
                    dosage += values[i, alt - 1] if values[i, alt - 1] >= 0 else np.nan
        dosages[i] = dosage


@compile_kernel
def needs_other_fields(dosages: Values, calls: Values, is_sex_linked: bool) -> bool:
    """Return whether any person has no DS, or has a ploidy that GT does not show."""
    return bool((dosages < 0).any() or (is_sex_linked and (calls < 0).any()))


@compile_inline
def _replace_call(
    calls: Values, ploidy: Ploidies, i: int, copies: float, field_ploidy: int, is_sex_linked: bool
) -> None:
    """Use `copies` out of `field_ploidy` for person `i`, unless the field is incomplete."""
    has_call = calls[i] >= 0
    if is_sex_linked or field_ploidy == (ploidy[i] if has_call else 2):
        calls[i] = 2 * copies / field_ploidy
        ploidy[i] = ploidy[i] if has_call else field_ploidy


@compile_kernel
def apply_haplotype_dosages(
    values: Values, is_sex_linked: bool, calls: Values, ploidy: Ploidies
) -> None:
    """Replace `calls` by HDS, which has one ALT dosage per haplotype of a biallelic record."""
    for i in range(len(calls)):
        count, copies = _count_values(values, i), 0.0
        for haplotype in range(count):
            value = values[i, haplotype]
            copies += value if 0 <= value <= _MAX_PROBABILITY else np.nan
        if count in (1, 2):
            _replace_call(calls, ploidy, i, copies, count, is_sex_linked)


@compile_kernel
def apply_probabilities(
    values: Values,
    allele_index: int,
    allele_count: int,
    is_sex_linked: bool,
    calls: Values,
    ploidy: Ploidies,
) -> None:
    """Replace `calls` by the expected dosages under GP, for haploid and diploid people.

    GP is Phred-scaled up to VCF 4.2 and a probability since 4.3, but imputation programs write
    probabilities in every version. A Phred-scaled distribution always has a value above 1.
    """
    for i in range(len(calls)):
        count = _count_values(values, i)
        is_diploid = count == allele_count * (allele_count + 1) // 2
        if not (is_diploid or count == allele_count):
            continue
        is_phred = False
        for genotype in range(count):
            is_phred |= values[i, genotype] > _MAX_PROBABILITY
        total, copies, genotype = 0.0, 0.0, 0
        for second in range(allele_count):  # The diploid order is 0/0, 0/1, 1/1, 0/2, ...
            for first in range(second + 1 if is_diploid else 1):
                value = np.float64(values[i, genotype]) if values[i, genotype] >= 0 else np.nan
                probability = 10 ** (-value / 10) if is_phred else value
                allele_copies = (second == allele_index) + (is_diploid and first == allele_index)
                total, copies = total + probability, copies + probability * allele_copies
                genotype += 1
        if total != 0:
            _replace_call(calls, ploidy, i, copies / total, 1 + is_diploid, is_sex_linked)


@compile_kernel
def resolve_dosages(
    dosages: Values, calls: Values, ploidy: Ploidies, allele_index: int, is_sex_linked: bool
) -> bool:
    """Scale the DS `dosages` to 2 and fill gaps from `calls`; return whether all are valid."""
    other_ploidies = np.uint8(0)
    for i in range(len(ploidy)):
        other_ploidies = np.uint8(other_ploidies | ploidy[i] ^ 2)
    if other_ploidies:
        # On an autosome, a single dot is a missing call and does not show the ploidy.
        scaled = (ploidy != 2) & ((calls >= 0) | is_sex_linked)
        if (scaled & (ploidy == 1) & (dosages > _MAX_PROBABILITY)).any():
            scaled &= ploidy != 1  # Some programs write haploid dosages from 0 to 2.
        for i in range(len(dosages)):
            dosages[i] *= 2 / ploidy[i] if scaled[i] else 1
    if allele_index == 0:
        for i in range(len(dosages)):
            if 0 <= dosages[i] <= 2 * _MAX_PROBABILITY:
                dosages[i] = max(2 - dosages[i], 0)
    is_invalid = False
    for i in range(len(dosages)):
        dosages[i] = calls[i] if dosages[i] < 0 else dosages[i]
        is_invalid |= not dosages[i] <= 2 * _MAX_PROBABILITY
    return not is_invalid
