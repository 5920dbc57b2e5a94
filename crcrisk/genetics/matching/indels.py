"""Match rows whose alleles are written differently from the genotypes' alleles.

The notations are `-` for the empty allele of an indel, `I` and `D` for its longer and shorter
allele, and extra bases at the end of both alleles. Such rows are rare, so this is plain Python.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from crcrisk.genetics import keys
from crcrisk.genetics.records import Rows, Variants

type SortedIndex = tuple[NDArray[np.int64], NDArray[np.int32]]
"""Sorted keys, and the index of the variant that has each."""

_LENGTH_CODES = {"I": "I", "INS": "I", "D": "D", "DEL": "D"}


def match_indel_notation(
    rows: Rows,
    unmatched: NDArray[np.intp],
    variants: Variants,
    by_locus: SortedIndex,
    by_name: SortedIndex,
) -> Iterator[tuple[int, int, bool, bool]]:
    """Yield (row, variant, effect is second, matched by name) for rows among `unmatched`.

    A row is yielded only if exactly one pair of alleles at its position or name is equivalent.
    """
    effects, others = rows["effect"][unmatched], rows["other"][unmatched]
    dash = keys.encode_allele("-")
    is_candidate = (np.minimum(effects, others) > keys.LAST_BASE) | (effects == dash)
    for index in unmatched[is_candidate | (others == dash)].tolist():
        row = rows[index]
        alleles = (
            keys.ALLELES.texts[row["effect"]].upper(),
            keys.ALLELES.texts[row["other"]].upper(),
        )
        locus = row["locus"] if row["locus"] & keys.POSITION_MASK else keys.UNKNOWN
        for key, (sorted_keys, order), is_by_name in (
            (locus, by_locus, False),
            (row["name"], by_name, True),
        ):
            start, stop = sorted_keys.searchsorted(key), sorted_keys.searchsorted(key, "right")
            matches: dict[tuple[str, str], tuple[int, bool]] = {}
            for candidate in order[start:stop].tolist() if key != keys.UNKNOWN else ():
                variant = variants[candidate]
                chromosome = row["locus"] >> keys.POSITION_BITS
                if chromosome not in (keys.UNKNOWN, variant["locus"] >> keys.POSITION_BITS):
                    continue
                first, second = (keys.ALLELES.texts[variant[name]] for name in ("first", "second"))
                if _is_equivalent(alleles, (second, first)):
                    matches.setdefault((second, first), (candidate, True))
                elif variant["allele_count"] == 2 and _is_equivalent(alleles, (first, second)):
                    matches.setdefault((first, second), (candidate, False))
            if len(matches) == 1:
                yield index, *matches.popitem()[1], is_by_name
                break


def _is_equivalent(row_alleles: tuple[str, str], alleles: tuple[str, str]) -> bool:
    """Return whether `row_alleles` denote the genotypes' `alleles`, in the same order."""
    effect, other = alleles
    if not (effect.isalpha() and other.isalpha()):
        return False
    if len(effect) != len(other) and row_alleles[0] in _LENGTH_CODES:
        codes = ("I", "D") if len(effect) > len(other) else ("D", "I")
        return tuple(map(_LENGTH_CODES.get, row_alleles)) == codes
    if "-" in row_alleles:
        prefix = min(alleles, key=len)
        return row_alleles == tuple(allele.removeprefix(prefix) or "-" for allele in alleles)
    trimmed_row, trimmed = (
        keys.trim_common_suffix(*map(keys.encode_allele, pair)) for pair in (row_alleles, alleles)
    )
    # A strand-ambiguous SNP is not accepted in a padded form.
    return trimmed_row == trimmed and sum(trimmed) != keys.LAST_BASE + 1
