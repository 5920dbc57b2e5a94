"""Parse the header and the variant descriptions of BGEN files, versions 1.1 to 1.3."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from crcrisk.genetics.text import create_damaged_file_error

UNCOMPRESSED, ZLIB, ZSTD = 0, 1, 2


@dataclass(frozen=True)
class Header:
    first_record: int
    variant_count: int
    person_count: int
    compression: int
    layout: int
    person_ids: list[str]
    """Empty unless the ids are embedded in the file."""


def read_header(path: Path) -> Header:
    with path.open("rb") as file:
        try:
            offset, length, variant_count, person_count, magic = struct.unpack(
                "<IIII4s", file.read(20)
            )
            file.seek(length)
            (flags,) = struct.unpack("<I", file.read(4))
            compression, layout = flags & 3, flags >> 2 & 15
            if magic not in (b"bgen", bytes(4)) or layout not in (1, 2) or compression > ZSTD:
                raise ValueError
            ids = []
            if flags >> 31:
                file.read(8)
                ids = [_read_string(file.read, 2) for _ in range(person_count)]
        except struct.error, ValueError:
            raise create_damaged_file_error(
                path, "it has no BGEN header of version 1.1 to 1.3"
            ) from None
    return Header(offset + 4, variant_count, person_count, compression, layout, ids)


def read_description(
    read: Callable[[int], bytes], header: Header
) -> tuple[str, int, str, list[str], int]:
    """Return a record's chromosome, position, rsID, alleles and genotype byte count.

    Raises ValueError if `read` returns fewer bytes than requested.
    """
    if header.layout == 1:
        read(4)
    _, rsid, chromosome = _read_string(read, 2), _read_string(read, 2), _read_string(read, 2)
    position = _read_integer(read, 4)
    alleles = [
        _read_string(read, 4) for _ in range(2 if header.layout == 1 else _read_integer(read, 2))
    ]
    has_fixed_size = header.layout == 1 and header.compression == UNCOMPRESSED
    size = 6 * header.person_count if has_fixed_size else _read_integer(read, 4)
    return chromosome, position, rsid, alleles, size


def _read_integer(read: Callable[[int], bytes], size: int) -> int:
    if len(content := read(size)) < size:
        raise ValueError
    return int.from_bytes(content, "little")


def _read_string(read: Callable[[int], bytes], length_size: int) -> str:
    length = _read_integer(read, length_size)
    if length > 1 << 24 or len(content := read(length)) < length:
        raise ValueError
    return content.decode()
