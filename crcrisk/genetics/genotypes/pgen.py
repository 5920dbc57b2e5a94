"""PLINK 2's `.pgen`, decoded by pgenlib."""

import os
import threading
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import pgenlib
from numpy.typing import NDArray

from crcrisk.compiled import compile_kernel
from crcrisk.errors import CrcriskError
from crcrisk.genetics.files import require_companion
from crcrisk.genetics.genotypes.base import MISSING, GenotypeFile
from crcrisk.genetics.genotypes.pgen_header import find_uncompressed_offsets, read_header
from crcrisk.genetics.genotypes.samples import read_person_ids
from crcrisk.genetics.genotypes.sites import read_variant_file
from crcrisk.genetics.matching.variant_filter import VariantFilter
from crcrisk.genetics.records import Variants
from crcrisk.genetics.text import create_damaged_file_error
from crcrisk.genetics.threads import Threads

_UNPACKED_BYTES = 1 << 19
"""Calls are unpacked in batches of this size, so that they stay in the CPU cache."""


class PgenFile(GenotypeFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._pvar, psam = (require_companion(path, role) for role in ("variants", "people"))
        self.person_ids = read_person_ids(psam)
        header = read_header(path)
        self._variant_count, person_count = header.variant_count, header.person_count
        if person_count != len(self.person_ids):
            raise CrcriskError(
                f"{path} contains {person_count:,} people, but {psam} lists "
                f"{len(self.person_ids):,}. "
                "Use the file that came with the genotypes, unedited."
            )
        self.dosage_of_code = None if header.may_have_dosages else (0, 1, 2, MISSING)
        self._allele_offsets: NDArray[np.uintp] | None = None
        self._readers = threading.local()

    def __enter__(self) -> Self:
        self._uncompressed_offsets = find_uncompressed_offsets(self.path)
        return super().__enter__()

    def __exit__(self, *details: object) -> None:
        self._readers = threading.local()
        del self._uncompressed_offsets
        super().__exit__(*details)

    def iter_variants(
        self, variant_filter: VariantFilter, threads: Threads, with_quality: bool
    ) -> Iterator[Variants]:
        record_count, extra_alleles = 0, []
        for variants in read_variant_file(self._pvar, with_quality):
            record_count = int(variants["offset"][-1]) + 1
            extra_alleles.append(variants["offset"][variants["allele_index"] > 1])
            self.has_quality |= not np.isnan(variants["quality"]).all()
            yield variant_filter.select_variants(variants)
        if record_count != self._variant_count:
            raise CrcriskError(
                f"{self.path} contains {self._variant_count:,} variants, but {self._pvar} lists "
                f"{record_count:,}. One is truncated or belongs to other data: copy them again."
            )
        if not record_count:
            return
        if len(records := np.concatenate(extra_alleles)):
            allele_counts = 2 + np.bincount(records, minlength=record_count)
            self._allele_offsets = np.cumsum(np.append(0, allele_counts), dtype=np.uintp)
        # Truncation is detected only by reading the last record.
        row = np.empty((1, len(self.person_ids)), np.float32)
        self._decode_records(np.array([record_count - 1]), 1, row)
        self._readers = threading.local()

    def read_dosages(self, variants: Variants, out: NDArray[Any]) -> None:
        read = self._decode_records if self.dosage_of_code is None else self._read_calls
        allele_indices = variants["allele_index"].astype(np.int32)
        starts = np.flatnonzero(np.diff(allele_indices, prepend=-1)).tolist()
        for start, stop in pairwise([*starts, len(out)]):
            read(variants["offset"][start:stop], int(allele_indices[start]), out[start:stop])

    def _read_calls(
        self, records: NDArray[np.int64], allele_index: int, out: NDArray[np.uint8]
    ) -> None:
        """Read hard calls. Most common variants are stored uncompressed and need no decoding."""
        offsets = self._uncompressed_offsets[records] * (allele_index == 1)
        self._read_packed(offsets[offsets > 0], [out[row] for row in np.flatnonzero(offsets)])
        compressed_rows = np.flatnonzero(offsets == 0)
        batch_size = max(_UNPACKED_BYTES // len(self.person_ids), 1)
        calls = np.zeros((min(batch_size, len(compressed_rows)), 4 * out.shape[1]), np.int8)
        for first in range(0, len(compressed_rows), batch_size):
            rows = compressed_rows[first : first + batch_size]
            self._decode_records(records[rows], allele_index, calls)
            _pack_calls(calls.view(np.uint32), rows, out)

    def _decode_records(
        self, records: NDArray[np.int64], allele_index: int, out: NDArray[Any]
    ) -> None:
        try:
            if not hasattr(self._readers, "reader"):
                path = os.fsencode(self.path)
                self._readers.reader = pgenlib.PgenReader(
                    path, allele_idx_offsets=self._allele_offsets
                )
            reader = self._readers.reader
            read = reader.read_list if out.dtype == np.int8 else reader.read_dosages_list
            read(records.astype(np.uint32), out, allele_idx=allele_index)
        except RuntimeError:
            raise create_damaged_file_error(self.path) from None


@compile_kernel
def _pack_calls(calls: NDArray[np.uint32], rows: NDArray[np.intp], out: NDArray[np.uint8]) -> None:
    """Pack `calls` four per byte. The low bits of pgenlib's missing code, -9, are 11."""
    for v in range(len(rows)):
        fours, row = calls[v], out[rows[v]]
        for j in range(len(row)):
            four = fours[j] & 0x03030303
            row[j] = four | four >> 6 | four >> 12 | four >> 18
