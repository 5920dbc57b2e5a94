"""Write genotypes as UK Biobank's BGEN or as PLINK's bed, a block of variants at a time."""

import sqlite3
import struct
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import deflate
import numpy as np
from numpy.typing import NDArray

_ZLIB_LAYOUT_2 = 1 | 2 << 2
_INDEX_TABLES = """
CREATE TABLE Metadata (filename TEXT, file_size INT, last_write_time INT, first_1000_bytes BLOB,
    index_creation_time INT);
CREATE TABLE Variant (chromosome TEXT, position INT, rsid TEXT, number_of_alleles INT,
    allele1 TEXT, allele2 TEXT, file_start_position INT, size_in_bytes INT,
    PRIMARY KEY (chromosome, position, rsid, allele1, allele2, file_start_position)) WITHOUT ROWID;
"""


@dataclass(frozen=True)
class Variant:
    chromosome: str
    position: int
    rsid: str
    ref: str
    alt: str
    imputation_quality: float = 1.0


Block = tuple[Sequence[Variant], NDArray[np.floating] | NDArray[np.integer]]
"""Variants and their ALT dosages, 0 to 2: a row a variant, a column a person, NaN if missing."""


def write_bgen(
    path: Path, person_ids: Sequence[str], blocks: Iterable[Block], *, compression_level: int = 1
) -> None:
    """BGEN 1.2 (zlib, 8 bits, REF first) with its `.bgen.bgi`, `.sample` and `.mfi.txt`."""
    people = "".join(f"{person} {person} 0 0\n" for person in person_ids)
    path.with_suffix(".sample").write_text("ID_1 ID_2 missing sex\n0 0 0 D\n" + people)
    index_path = path.with_suffix(".bgen.bgi")
    index_path.unlink(missing_ok=True)
    with (
        path.open("w+b") as bgen,
        path.with_suffix(".mfi.txt").open("w") as mfi,
        closing(sqlite3.connect(index_path)) as index,
    ):
        index.executescript(_INDEX_TABLES)
        bgen.write(_encode_bgen_header(0, len(person_ids)))
        variant_count = 0
        for variants, dosages in blocks:
            for variant, dosage in zip(variants, dosages, strict=True):
                # UK Biobank writes chromosomes 01 to 09.
                chromosome = variant.chromosome.zfill(2 if variant.chromosome.isdigit() else 0)
                record = _encode_bgen_record(variant, chromosome, dosage, compression_level)
                site = (chromosome, variant.position, variant.rsid, 2, variant.ref, variant.alt)
                index.execute(
                    "INSERT INTO Variant VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                    (*site, bgen.tell(), len(record)),
                )
                bgen.write(record)
                mfi.write(_format_mfi_line(variant, dosage))
                variant_count += 1
        byte_count = bgen.tell()
        bgen.seek(0)
        bgen.write(_encode_bgen_header(variant_count, len(person_ids)))
        bgen.seek(0)
        index.execute(
            "INSERT INTO Metadata VALUES (?, ?, 0, ?, 0)", (path.name, byte_count, bgen.read(1000))
        )
        index.commit()


def write_bed(path: Path, person_ids: Sequence[str], blocks: Iterable[Block]) -> None:
    """A `.bed` with its `.bim` and `.fam`. Dosages are rounded to hard calls."""
    people = "".join(f"{person} {person} 0 0 0 -9\n" for person in person_ids)
    path.with_suffix(".fam").write_text(people)
    code_of_call = np.array([0b11, 0b10, 0b00, 0b01], np.uint8)
    codes = np.zeros(-(-len(person_ids) // 4) * 4, np.uint8)
    with path.open("wb") as bed, path.with_suffix(".bim").open("w") as bim:
        bed.write(b"\x6c\x1b\x01")
        for variants, dosages in blocks:
            for variant, dosage in zip(variants, dosages, strict=True):
                calls = np.fmin(np.round(dosage), 3).astype(np.uint8)  # fmin turns NaN into 3
                codes[: len(calls)] = code_of_call.take(calls)
                packed = codes[0::4] | codes[1::4] << 2 | codes[2::4] << 4 | codes[3::4] << 6
                bed.write(packed.data)
                bim.write(
                    f"{variant.chromosome}\t{variant.rsid}\t0\t{variant.position}"
                    f"\t{variant.alt}\t{variant.ref}\n"
                )


def _encode_bgen_header(variants: int, people: int) -> bytes:
    return struct.pack("<IIII4sI", 20, 20, variants, people, b"bgen", _ZLIB_LAYOUT_2)


def _encode_bgen_record(
    variant: Variant, chromosome: str, dosage: NDArray[np.number], compression_level: int
) -> bytes:
    missing = np.isnan(dosage)
    # Of the probabilities with this dosage, use those concentrated on two adjacent genotypes.
    steps = np.rint(np.fmin(dosage, np.float32(2)) * 255).astype(np.int16)
    probabilities = np.empty((len(dosage), 2), np.uint8)
    probabilities[:, 0] = np.maximum(255 - steps, 0)
    probabilities[:, 1] = 255 - np.abs(255 - steps)
    ploidy = missing.view(np.uint8) * np.uint8(128) + np.uint8(2)
    counts = struct.pack("<IHBB", len(dosage), 2, 2, 2)
    data = b"".join([counts, ploidy.tobytes(), b"\x00\x08", probabilities.tobytes()])
    compressed = deflate.zlib_compress(data, compression_level)
    return b"".join(
        [
            *(
                _encode_prefixed_string("<H", text)
                for text in (variant.rsid, variant.rsid, chromosome)
            ),
            struct.pack("<IH", variant.position, 2),
            *(_encode_prefixed_string("<I", allele) for allele in (variant.ref, variant.alt)),
            struct.pack("<II", len(compressed) + 4, len(data)),
            compressed,
        ]
    )


def _encode_prefixed_string(length_format: str, text: str) -> bytes:
    encoded = text.encode()
    return struct.pack(length_format, len(encoded)) + encoded


def _format_mfi_line(variant: Variant, dosage: NDArray[np.number]) -> str:
    called = dosage[~np.isnan(dosage)]
    frequency = float(called.mean()) / 2 if len(called) else 0.0
    minor_frequency, minor = min((frequency, variant.alt), (1 - frequency, variant.ref))
    name = f"{variant.chromosome}:{variant.position}_{variant.ref}_{variant.alt}"
    return (
        f"{name}\t{variant.rsid}\t{variant.position}\t{variant.ref}\t{variant.alt}"
        f"\t{minor_frequency:.6g}\t{minor}\t{variant.imputation_quality:.6g}\n"
    )
