"""Decode BGEN probabilities to dosages. Each function raises ValueError for a malformed record."""

import struct
from math import comb

import numpy as np
from numpy.typing import NDArray

from crcrisk.compiled import compile_kernel
from crcrisk.genetics.genotypes.base import MISSING

_MISSING_FLAG, _PLOIDY_BITS = 0x80, 0x3F


def decode_layout_1(data: bytes | bytearray, out: NDArray[np.float32]) -> None:
    """Decode three probabilities per person into `out`; all three are zero if missing."""
    probabilities = np.frombuffer(data, "<u2").reshape(len(out), 3)
    _decode_triples(probabilities, out)


def decode_layout_2(data: bytes | bytearray, allele_index: int, out: NDArray[np.float32]) -> None:
    person_count, allele_count, min_ploidy, max_ploidy = struct.unpack_from("<IHBB", data)
    if person_count != len(out) or allele_index >= allele_count:
        raise ValueError
    is_phased, bits = struct.unpack_from("BB", data, 8 + person_count)
    ploidy = np.frombuffer(data, np.uint8, person_count, 8)
    if (allele_count, min_ploidy, max_ploidy) == (2, 2, 2) and bits in (8, 16):
        pairs = np.frombuffer(
            data, np.uint16 if bits == 8 else np.uint32, person_count, 10 + person_count
        )
        _decode_pairs(pairs, ploidy, bits, 1 if is_phased else 2, out)
        return
    if (
        not 0 < bits <= 32
        or max_ploidy > _PLOIDY_BITS
        or (ploidy & _PLOIDY_BITS).max() > max_ploidy
    ):
        raise ValueError
    copies = [
        _count_stored_copies(count, allele_count, allele_index, is_phased)
        for count in range(max_ploidy + 1)
    ]
    starts = np.cumsum([0, *map(len, copies)])
    stored = np.diff(starts)[ploidy & _PLOIDY_BITS].sum()
    if stored * bits > 8 * (len(data) - 10 - person_count):
        raise ValueError
    packed = np.frombuffer(bytes(data) + bytes(8), np.uint8, offset=10 + person_count)
    is_last = allele_index == allele_count - 1
    _decode_bit_packed(packed, ploidy, bits, np.concatenate(copies), starts, is_last, out)


def _count_stored_copies(
    ploidy: int, allele_count: int, allele_index: int, is_phased: bool
) -> NDArray[np.float64]:
    """Return each stored outcome's allele copies, minus those of the implicit last outcome."""
    is_last = allele_index == allele_count - 1
    if is_phased:
        return np.tile((np.arange(allele_count - 1) == allele_index) - float(is_last), ploidy)
    if comb(ploidy + allele_count - 1, ploidy) > 1 << 20:
        raise ValueError
    genotypes = _enumerate_genotypes(ploidy, allele_count)[:-1]
    return np.array(
        [genotype.count(allele_index) - ploidy * is_last for genotype in genotypes], np.float64
    )


def _enumerate_genotypes(ploidy: int, allele_count: int) -> list[tuple[int, ...]]:
    """List genotypes in the order of the specification: 00, 01, 11, 02, 12, 22."""
    if not ploidy:
        return [()]
    return [
        (*rest, last)
        for last in range(allele_count)
        for rest in _enumerate_genotypes(ploidy - 1, last + 1)
    ]


@compile_kernel
def _decode_triples(probabilities: NDArray[np.uint16], out: NDArray[np.float32]) -> None:
    for i in range(len(out)):
        p0, p1, p2 = probabilities[i, 0], probabilities[i, 1], probabilities[i, 2]
        total = p0 + p1 + p2
        out[i] = (p1 + 2 * p2) / total if total else MISSING


@compile_kernel
def _decode_pairs(
    pairs: NDArray[np.generic],
    ploidy: NDArray[np.uint8],
    bits: int,
    copies_in_first: int,
    out: NDArray[np.float32],
) -> None:
    """Decode diploid biallelic `pairs`: two genotype or two haplotype probabilities per person."""
    scale, shift, copies = np.int32((1 << bits) - 1), np.uint32(bits), np.int32(copies_in_first)
    for i in range(len(out)):
        first_alleles = copies * np.int32(pairs[i] & scale) + np.int32(np.uint32(pairs[i]) >> shift)
        steps = max(np.int32(2 * scale - first_alleles), np.int32(0))
        dosage = np.float32(steps) / np.float32(scale)
        out[i] = np.float32(MISSING) if ploidy[i] & _MISSING_FLAG else dosage


@compile_kernel
def _decode_bit_packed(
    packed: NDArray[np.uint8],
    ploidy: NDArray[np.uint8],
    bits: int,
    copies: NDArray[np.float64],
    starts: NDArray[np.int64],
    is_last: bool,
    out: NDArray[np.float32],
) -> None:
    scale, bit_offset = (1 << bits) - 1, 0
    for i in range(len(out)):
        count = ploidy[i] & _PLOIDY_BITS
        total = float(count * scale * is_last)
        for stored in range(starts[count], starts[count + 1]):
            word = np.int64(0)
            for byte in range(5):
                word |= np.int64(packed[(bit_offset >> 3) + byte]) << 8 * byte
            total += copies[stored] * (word >> (bit_offset & 7) & scale)
            bit_offset += bits
        is_missing = ploidy[i] & _MISSING_FLAG or not count
        out[i] = MISSING if is_missing else max(2 * total / (scale * count), 0.0)
