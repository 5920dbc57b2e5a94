"""BGEN 1.1 to 1.3, read through its index if present. Records are decoded on threads."""

import io
import os
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import deflate
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crcrisk.errors import CrcriskError
from crcrisk.genetics import keys, text
from crcrisk.genetics.files import find_companion
from crcrisk.genetics.genotypes import bgen_dosages
from crcrisk.genetics.genotypes.base import GenotypeFile
from crcrisk.genetics.genotypes.bgen_index import (
    BgenIndex,
    Entry,
    create_stale_index_error,
    open_index,
)
from crcrisk.genetics.genotypes.bgen_record import UNCOMPRESSED, ZLIB, read_description, read_header
from crcrisk.genetics.genotypes.mfi import set_qualities
from crcrisk.genetics.genotypes.samples import read_person_ids
from crcrisk.genetics.genotypes.sites import split_alleles
from crcrisk.genetics.matching.matcher import Matcher
from crcrisk.genetics.matching.variant_filter import VariantFilter
from crcrisk.genetics.records import VARIANT, Variants, concatenate_records
from crcrisk.genetics.settings import ScoringSettings
from crcrisk.genetics.threads import Threads

_ENTRY_BATCH_SIZE = 100_000


class BgenFile(GenotypeFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._header = read_header(path)
        self._index_path = find_companion(path, "index")
        self.person_ids = self._read_person_ids()

    def iter_variants(
        self, variant_filter: VariantFilter, threads: Threads, with_quality: bool
    ) -> Iterator[Variants]:
        with self:
            if self._index_path is None:
                variants = self._filter_entries(self._scan_records(), variant_filter)
            else:
                with open_index(self._index_path, self.path) as index:
                    if variant_filter.uses_lookup:
                        variants = self._query_index(index, variant_filter)
                    else:
                        variants = self._filter_entries(index.iter_entries(), variant_filter)
        variants = variants.take(np.argsort(variants["offset"], kind="stable"))
        if with_quality and len(variants) and (mfi := find_companion(self.path, "quality")):
            set_qualities(mfi, variants)
            self.has_quality = True
        yield variants

    def read_dosages(self, variants: Variants, out: NDArray[Any]) -> None:
        fields = variants[["locus", "offset", "size", "first", "second", "allele_index"]].tolist()
        for (locus, offset, size, first, second, allele_index), row in zip(
            fields, out, strict=True
        ):
            record = os.pread(self._descriptor, size, offset)
            try:
                stream = io.BytesIO(record)
                _, position, _, alleles, length = read_description(stream.read, self._header)
                is_expected = locus & keys.POSITION_MASK in (position, 0)
                is_expected &= _has_alleles(alleles, allele_index, first, second)
                if not is_expected or stream.tell() + length != len(record):
                    raise ValueError
            except ValueError, IndexError:
                raise self._create_mismatch_error() from None
            try:
                self._decode_record(memoryview(record)[stream.tell() :], allele_index, row)
            except ValueError, struct.error, deflate.DeflateError, OSError:
                raise text.create_damaged_file_error(
                    self.path, "a record cannot be decoded"
                ) from None

    def _decode_record(
        self, stored: memoryview, allele_index: int, out: NDArray[np.float32]
    ) -> None:
        header = self._header
        if header.compression == UNCOMPRESSED:
            data = bytearray(stored)
        else:
            size = 6 * header.person_count
            if header.layout == 2:
                size, stored = int.from_bytes(stored[:4], "little"), stored[4:]
            if header.compression == ZLIB:
                data = deflate.zlib_decompress(stored, size)
            else:
                data = bytearray(pa.decompress(stored, size, "zstd"))
        if header.layout == 1:
            bgen_dosages.decode_layout_1(data, out)
        else:
            bgen_dosages.decode_layout_2(data, allele_index, out)

    def _read_person_ids(self) -> Sequence[str]:
        sample, embedded = find_companion(self.path, "people"), self._header.person_ids
        if sample is None:
            if not embedded:
                raise CrcriskError(
                    f"{self.path} contains no ids. Put its sample file in the same directory, as "
                    f"{self.path.stem}.sample."
                )
            return embedded
        people = read_person_ids(sample)
        if len(people) != self._header.person_count:
            raise CrcriskError(
                f"{self.path} contains {self._header.person_count:,} people, but {sample} lists "
                f"{len(people):,}. Use the sample file that came with it, unedited: withdrawn "
                "people keep their rows."
            )
        if embedded and people != embedded and set(people) == set(embedded):
            raise CrcriskError(
                f"{sample} lists the people of {self.path} in another order. Use the sample file "
                "that came with it, unedited, or remove it."
            )
        return people

    def _create_mismatch_error(self) -> CrcriskError:
        return (
            create_stale_index_error(self._index_path, self.path)
            if self._index_path
            else text.create_damaged_file_error(self.path)
        )

    def _scan_records(self) -> Iterator[Entry]:
        offset, file_size = self._header.first_record, self.path.stat().st_size
        with self.path.open("rb") as file:
            for _record in range(self._header.variant_count):
                file.seek(offset)
                try:
                    chromosome, position, rsid, alleles, length = read_description(
                        file.read, self._header
                    )
                    size = file.tell() + length - offset
                    if offset + size > file_size:
                        raise ValueError
                except ValueError:
                    raise text.create_damaged_file_error(self.path) from None
                first, second, *_ = *alleles, "", ""
                yield chromosome, position, rsid, len(alleles), first, second, offset, size
                offset += size
        if offset != file_size:
            raise text.create_damaged_file_error(self.path, "it is longer than its header declares")

    def _filter_entries(self, entries: Iterator[Entry], variant_filter: VariantFilter) -> Variants:
        parts, record_count = [], 0
        while batch := list(islice(entries, _ENTRY_BATCH_SIZE)):
            record_count += len(batch)
            parts.append(variant_filter.select_variants(self._convert_entries(batch)))
        if record_count != self._header.variant_count:
            raise self._create_mismatch_error()
        return concatenate_records(parts, VARIANT)

    def _query_index(self, index: BgenIndex, variant_filter: VariantFilter) -> Variants:
        """Query `index` by position, then by name on chromosomes that have an unmatched row."""
        rows, entries = variant_filter.rows, set()
        row_chromosomes = rows["locus"] >> keys.POSITION_BITS
        codes = {name: keys.encode_chromosome(str(name)) for name in index.iter_chromosomes()}
        for name, code in codes.items():
            positions = rows["locus"][row_chromosomes == code] & keys.POSITION_MASK
            entries.update(index.find_by_position(name, set(positions.tolist())))
        located = self._convert_entries(entries)
        is_unlocated = Matcher(located, ScoringSettings()).find_unlocated_rows(rows)
        remaining_chromosomes = set(
            row_chromosomes[is_unlocated & (rows["name"] != keys.UNKNOWN)].tolist()
        )
        for name, code in codes.items():
            if remaining_chromosomes & {code, keys.UNKNOWN} or (
                remaining_chromosomes and code == keys.UNKNOWN
            ):
                entries.update(index.find_by_name(name, variant_filter.names))
        return variant_filter.select_variants(self._convert_entries(entries))

    def _convert_entries(self, entries: Iterable[Entry]) -> Variants:
        columns = list(zip(*entries, strict=True))
        if not columns:
            return np.empty(0, VARIANT)
        chromosomes, positions, names, allele_counts, firsts, seconds, offsets, sizes = columns
        records = np.zeros(len(names), VARIANT)
        chromosome_codes = _encode_strings(chromosomes, keys.encode_chromosome)
        records["locus"] = keys.encode_loci(chromosome_codes, np.array(positions, np.int64))
        records["name"] = keys.hash_names(names)
        records["first"] = _encode_strings(firsts, keys.encode_allele)
        records["offset"], records["size"], records["quality"] = offsets, sizes, np.nan
        distinct, alt_indices = np.unique(
            _encode_strings(seconds, keys.encode_allele), return_inverse=True
        )
        alt_codes = [[code] for code in distinct.tolist()]
        for record in np.flatnonzero(np.array(allele_counts) > 2):
            stream = io.BytesIO(os.pread(self._descriptor, sizes[record], offsets[record]))
            try:
                alleles = read_description(stream.read, self._header)[3]
            except ValueError:
                raise self._create_mismatch_error() from None
            alt_indices[record] = len(alt_codes)
            alt_codes.append([keys.encode_allele(allele) for allele in alleles[1:]])
        return split_alleles(records, alt_codes, alt_indices)


def _has_alleles(alleles: list[str], allele_index: int, first: int, second: int) -> bool:
    """Return whether a record with `alleles` has the variant that the index describes."""
    codes = [keys.encode_allele(allele) for allele in alleles]
    pairs = [(code, codes[allele_index]) for code in (codes[:1] if allele_index else codes[1:])]
    if len(alleles) > 2:
        pairs = [keys.trim_common_suffix(*pair) for pair in pairs]
    return any(a in (first, keys.UNKNOWN) and b in (second, keys.UNKNOWN) for a, b in pairs)


def _encode_strings(texts: Sequence[str], code: Callable[[str], int]) -> NDArray[np.int32]:
    codes_by_text = {value: code(str(value or "")) for value in set(texts)}
    return np.fromiter(map(codes_by_text.__getitem__, texts), np.int32, len(texts))
