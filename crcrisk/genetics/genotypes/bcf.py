"""BCF, decoded by htslib."""

from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any, Self

import cyvcf2
import numpy as np
from numpy.typing import NDArray

from crcrisk.genetics.genotypes import vcf_dosages
from crcrisk.genetics.genotypes.base import MISSING, GenotypeFile
from crcrisk.genetics.genotypes.bgzf import open_text
from crcrisk.genetics.genotypes.sites import QUALITY_KEYS, VCF_COLUMNS, parse_sites
from crcrisk.genetics.genotypes.vcf import create_record_error, is_sex_linked
from crcrisk.genetics.genotypes.vcf_cells import BAD_VALUE
from crcrisk.genetics.matching.variant_filter import VariantFilter
from crcrisk.genetics.records import Variants
from crcrisk.genetics.text import create_damaged_file_error
from crcrisk.genetics.threads import Threads

_RECORD_BATCH_SIZE = 50_000
_NO_ALLELE, _MISSING_ALLELE = -2, -1

# htslib's log messages can contain person ids.
cyvcf2.cyvcf2.set_htslib_log_level(0)


class BcfFile(GenotypeFile):
    is_sequential = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        open_text(path)  # htslib reads a file truncated between blocks without an error.
        with closing(self._open_reader()) as file:
            self.person_ids = file.samples
        self._threads = 1

    def __enter__(self) -> Self:
        self._stream, self._next_number = self._iter_records(), 0
        return self

    def __exit__(self, *_: object) -> None:
        self._stream.close()

    def iter_variants(
        self, variant_filter: VariantFilter, threads: Threads, with_quality: bool
    ) -> Iterator[Variants]:
        self._threads, record_count = threads.reserve_threads(), 0
        lines = (_format_site_line(record, with_quality) for record in self._iter_records())
        while batch := list(islice(lines, _RECORD_BATCH_SIZE)):
            variants = parse_sites(self.path, "".join(batch).encode(), VCF_COLUMNS, with_quality)
            variants["offset"] += record_count
            record_count += len(batch)
            self.has_quality |= not np.isnan(variants["quality"]).all()
            yield variant_filter.select_variants(variants)

    def read_dosages(self, variants: Variants, out: NDArray[Any]) -> None:
        for variant, sex_linked, row in zip(variants, is_sex_linked(variants), out, strict=True):
            while self._next_number <= variant["offset"]:
                self._record = next(self._stream)
                self._next_number += 1
            record, fields = self._record, self._record.FORMAT
            index, count = int(variant["allele_index"]), int(variant["allele_count"])
            calls, ploidy = _decode_calls(record, index, len(row))
            row[:] = MISSING
            if "DS" in fields:
                vcf_dosages.read_alt_dosages(_read_field(record, "DS"), index, count, row)
            if "GP" in fields and vcf_dosages.needs_other_fields(row, calls, sex_linked):
                values = _read_field(record, "GP")
                vcf_dosages.apply_probabilities(values, index, count, sex_linked, calls, ploidy)
            if "HDS" in fields and count == 2 and (sex_linked or row.min() < 0):
                values = _read_field(record, "HDS")
                vcf_dosages.apply_haplotype_dosages(values, sex_linked, calls, ploidy)
            if not vcf_dosages.resolve_dosages(row, calls, ploidy, index, sex_linked):
                raise create_record_error(self.path, variant, BAD_VALUE)

    def _open_reader(self, threads: int | None = None) -> Any:
        try:
            return cyvcf2.VCF(str(self.path.resolve()), threads=threads)
        except Exception:  # cyvcf2 raises nothing narrower.
            raise create_damaged_file_error(self.path, "it has no BCF header") from None

    def _iter_records(self) -> Generator[Any]:
        with closing(self._open_reader(self._threads)) as file:
            try:
                yield from iter(file.__next__, None)
            except Exception:
                raise create_damaged_file_error(self.path) from None


def _format_site_line(record: Any, with_quality: bool) -> str:
    info = "."
    for key in reversed(QUALITY_KEYS) if with_quality else ():
        if (value := record.INFO.get(key)) is not None:
            values = value if isinstance(value, tuple) else (value,)
            info = f"{key}={','.join('.' if item is None else str(item) for item in values)}"
    alleles = f"{record.REF}\t{','.join(record.ALT) or '.'}"
    return f"{record.CHROM}\t{record.POS}\t{record.ID or '.'}\t{alleles}\t.\t.\t{info}\n"


def _read_field(record: Any, key: str) -> NDArray[np.float32]:
    """Return the FORMAT field `key` with one row per person; NaN where a value is missing."""
    values = record.format(key)
    if values.dtype.kind == "i":  # htslib codes missing and padding as the lowest integers.
        values = np.where(values < 0, np.nan, values)
    return np.ascontiguousarray(values, np.float32)


def _decode_calls(
    record: Any, allele_index: int, person_count: int
) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
    if "GT" not in record.FORMAT:
        return np.full(person_count, MISSING, np.float32), np.full(person_count, 2, np.uint8)
    haplotypes = np.ascontiguousarray(
        record.genotype.array()[:, :-1].T
    )  # The last column is phase.
    ploidy = (haplotypes != _NO_ALLELE).sum(axis=0, dtype=np.uint8).clip(1)
    calls = (haplotypes == allele_index).sum(axis=0, dtype=np.uint8) * np.float32(2) / ploidy
    calls[(haplotypes == _MISSING_ALLELE).any(axis=0) | (haplotypes[0] == _NO_ALLELE)] = MISSING
    return calls, ploidy
