"""Encode chromosomes, positions, alleles and variant names as integers for matching."""

import re
import threading
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crcrisk.genetics import text

UNKNOWN = 0
"""The code of an absent chromosome, allele or name."""
LAST_BASE = 4
"""Allele codes 1 to 4 are A, C, G and T, so the complement of a base is 5 minus its code."""
POSITION_BITS = 32
POSITION_MASK = (1 << POSITION_BITS) - 1

_ABSENT = {"", ".", "0", "NA"}
_CASE_INSENSITIVE_ALLELE = re.compile("[ACGTN]+|<.+>|TRUE", re.IGNORECASE)
# The pseudo-autosomal regions have X's coordinates. The numbers are PLINK's.
_CHROMOSOME_SYNONYMS = {
    **dict.fromkeys(["23", "25", "XY", "PAR1", "PAR2"], "X"),
    **dict.fromkeys(["26", "M"], "MT"),
    "24": "Y",
}
_LOWER_CASE = np.uint64(0x2020202020202020)
_MIX = np.uint64(0x9E3779B97F4A7C15)
_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


class Vocabulary:
    """Assigns integer codes to strings. Only those of `initial_texts` are stable across runs."""

    def __init__(self, initial_texts: Sequence[str]) -> None:
        self.texts = ["", *initial_texts]
        self._codes = {name: code for code, name in enumerate(self.texts)}
        self._lock = threading.Lock()

    def encode(self, name: str) -> int:
        if name in _ABSENT:
            return UNKNOWN
        if name not in self._codes:
            with self._lock:
                if name not in self._codes:
                    self.texts.append(name)
                    self._codes[name] = len(self.texts) - 1
        return self._codes[name]

    def decode(self, codes: NDArray[np.integer]) -> list[str]:
        return [self.texts[code] for code in codes.tolist()]


CHROMOSOMES = Vocabulary([*map(str, range(1, 23)), "X", "Y", "MT"])
ALLELES = Vocabulary("ACGT")


def encode_chromosome(label: str) -> int:
    name = label.strip().upper().removeprefix("CHR").removesuffix(".0").lstrip("0")
    if name.startswith("NC_0000"):  # RefSeq: NC_000001.10
        name = name.removeprefix("NC_").partition(".")[0].lstrip("0")
    return CHROMOSOMES.encode(_CHROMOSOME_SYNONYMS.get(name, name))


def encode_allele(label: str) -> int:
    """Encode the allele `label`. A list of alternatives, such as `A/T`, is unknown.

    Only bases and symbolic alleles are case-insensitive: `D` and `d` are two alleles of a marker.
    """
    allele = label.strip()
    if _CASE_INSENSITIVE_ALLELE.fullmatch(allele):
        # R reads a column that contains only T as TRUE.
        allele = allele.upper().replace("TRUE", "T")
    return UNKNOWN if "/" in allele else ALLELES.encode(allele)


def trim_common_suffix(first: int, second: int) -> tuple[int, int]:
    """Remove the padding of a multi-allelic record: AT>GT, next to a deletion, becomes A>G."""
    first_text, second_text = ALLELES.texts[first], ALLELES.texts[second]
    while min(len(first_text), len(second_text)) > 1 and first_text[-1] == second_text[-1]:
        first_text, second_text = first_text[:-1], second_text[:-1]
    return ALLELES.encode(first_text), ALLELES.encode(second_text)


def encode_loci(
    chromosomes: NDArray[np.integer], positions: NDArray[np.number]
) -> NDArray[np.int64]:
    """Combine `chromosomes` and `positions` into 64-bit keys. An unknown position is 0."""
    usable = (positions > 0) & (positions <= POSITION_MASK) & (chromosomes != UNKNOWN)
    valid_positions = np.where(usable, positions, 0).astype(np.int64)
    return chromosomes.astype(np.int64) << POSITION_BITS | valid_positions


def hash_name_array(names: pa.Array) -> NDArray[np.int64]:
    """Return a case-insensitive 64-bit hash of `names`. Saved references depend on these values."""
    keys = np.zeros(len(names), np.uint64)
    if not len(names):
        return keys.view(np.int64)
    _, offsets, data = names.buffers()
    ends = np.frombuffer(offsets, np.int32)[names.offset : names.offset + len(names) + 1]
    word_at = text.view_overlapping_words(data.to_pybytes())
    starts, lengths = ends[:-1], np.diff(ends)
    for offset in range(0, lengths.max(), 8):
        rows = slice(None) if lengths.min() > offset else np.flatnonzero(lengths > offset)
        mask = _FIRST_BYTES.take(lengths[rows] - offset, mode="clip")
        keys[rows] = _mix_bits(keys[rows] ^ (word_at[starts[rows] + offset] | _LOWER_CASE) & mask)
    for absent in _ABSENT_KEYS:
        keys[keys == absent] = UNKNOWN
    return keys.view(np.int64)


def hash_names(names: Sequence[str]) -> NDArray[np.int64]:
    return hash_name_array(text.to_arrow_strings(names))


def _mix_bits(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    mixed = words * _MIX
    mixed ^= mixed >> np.uint64(29)
    return mixed


def hash_to_slots(keys: NDArray[np.int64], bits: int) -> NDArray[np.int64]:
    """Hash `keys` to uniformly distributed integers of `bits` bits."""
    return (keys.view(np.uint64) * _MIX >> np.uint64(64 - bits)).view(np.int64)


_ABSENT_KEYS = _mix_bits(
    np.array([int.from_bytes(name.lower().encode(), "little") for name in _ABSENT], np.uint64)
)
