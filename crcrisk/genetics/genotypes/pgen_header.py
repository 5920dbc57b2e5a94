"""Parse a `.pgen` header according to the PLINK 2 specification."""

import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from crcrisk.errors import CrcriskError
from crcrisk.genetics.text import create_damaged_file_error

_START = struct.Struct("<2sBIIB")
_MAGIC = b"\x6c\x1b"
_FIXED_WIDTH_CALLS, _VARIABLE_WIDTH = 0x02, 0x10
_MODES_WITHOUT_COUNTS = (0x01, 0x20, 0x21)
_RECORDS_PER_BLOCK = 1 << 16
_COMPRESSED_OR_MULTI_ALLELIC, _HAS_DOSAGES = 0x0F, 0x60


@dataclass(frozen=True)
class Header:
    variant_count: int
    person_count: int
    may_have_dosages: bool


def read_header(path: Path) -> Header:
    try:
        with path.open("rb") as file:
            magic, mode, variant_count, person_count, control = _START.unpack(
                file.read(_START.size)
            )
            if magic != _MAGIC:
                raise ValueError
            if mode in _MODES_WITHOUT_COUNTS:
                raise CrcriskError(
                    f"{path} is a renamed .bed, or keeps its index in another file. Make an "
                    "ordinary .pgen of it with `plink2 --make-pgen`."
                )
            if not _is_indexed(mode, control):
                return Header(variant_count, person_count, mode != _FIXED_WIDTH_CALLS)
            blocks = _read_index_blocks(file, variant_count, control)
            return Header(
                variant_count,
                person_count,
                any((record_types & _HAS_DOSAGES).any() for record_types, _ in blocks),
            )
    except struct.error, ValueError:
        raise create_damaged_file_error(path, "the .pgen header is incomplete") from None


def find_uncompressed_offsets(path: Path) -> NDArray[np.int64]:
    """Return the offset of each record that starts with two-bit calls, and 0 for other records."""
    with path.open("rb") as file:
        _, mode, variant_count, _, control = _START.unpack(file.read(_START.size))
        if not (variant_count and _is_indexed(mode, control)):
            return np.zeros(variant_count, np.int64)
        blocks = _read_index_blocks(file, variant_count, control)
        return np.concatenate(
            [
                np.where(record_types & _COMPRESSED_OR_MULTI_ALLELIC, 0, starts)
                for record_types, starts in blocks
            ]
        )


def _is_indexed(mode: int, control: int) -> bool:
    return mode == _VARIABLE_WIDTH and not control & 8


def _read_index_blocks(
    file: BinaryIO, variant_count: int, control: int
) -> Iterator[tuple[NDArray[np.uint8], NDArray[np.int64]]]:
    """Yield the record types and offsets of each index block."""

    def read_bytes(size: int) -> NDArray[np.uint8]:
        return np.frombuffer(file.read(size), np.uint8, size)

    block_starts = range(0, variant_count, _RECORDS_PER_BLOCK)
    length_bytes, has_wide_types = (control & 3) + 1, control & 4
    for first, start in zip(
        block_starts, read_bytes(8 * len(block_starts)).view("<i8"), strict=True
    ):
        count = min(_RECORDS_PER_BLOCK, variant_count - first)
        record_types = read_bytes(count if has_wide_types else (count + 1) // 2)
        if not has_wide_types:
            nibbles = np.column_stack([record_types & 15, record_types >> 4])
            record_types = nibbles.astype(np.uint8).ravel()[:count]
        lengths = read_bytes(count * length_bytes).reshape(count, -1) @ 256 ** np.arange(
            length_bytes
        )
        yield record_types, start + np.cumsum(lengths) - lengths
        allele_counts = count * (control >> 4 & 3)
        reference_flags = (count + 7) // 8 if control >> 6 == 3 else 0
        file.seek(allele_counts + reference_flags, os.SEEK_CUR)
