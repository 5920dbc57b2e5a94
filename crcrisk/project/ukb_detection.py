"""Detect which UK Biobank table each file of a directory contains."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from crcrisk.errors import CrcriskError
from crcrisk.sources.file_discovery import reject_duplicate_formats
from crcrisk.sources.ukb.headers import read_first_lines, read_header
from crcrisk.tables.ids import normalize_id
from crcrisk.tables.text import CellError

_TABLE_FILE = re.compile(
    r"\.(txt|tsv|csv|tab|dat|parquet|pq)(\.(gz|bz2|zst))?$|\.gz$|^[^.]+$", re.IGNORECASE
)
_CARRIERS_NAME = re.compile(r"lynch|carrier", re.IGNORECASE)
_WITHDRAWALS_NAME = re.compile(r"withdr|^w\d+_", re.IGNORECASE)


@dataclass(frozen=True)
class DetectedFiles:
    files: dict[str, list[Path]]
    """Keyed by the kind of table, such as `gp_clinical`."""
    ignored: list[Path]


def detect_ukb_files(path: Path) -> DetectedFiles:
    """Classify the table files at or under `path` by their first lines."""
    if not path.exists():
        raise CrcriskError(f"{path} does not exist.")
    files, ignored = defaultdict(list), []
    for file in _list_table_files(path):
        if kind := _detect_kind(file):
            files[kind].append(file)
        else:
            ignored.append(file)
    for paths in files.values():
        reject_duplicate_formats(paths)
    return DetectedFiles(dict(files), ignored)


def _list_table_files(path: Path) -> list[Path]:
    # Spark writes a Parquet table as a directory of part files.
    if not path.is_dir() or path.suffix.lower() == ".parquet":
        return [path] if _TABLE_FILE.search(path.name) else []
    visible = [child for child in sorted(path.iterdir()) if not child.name.startswith((".", "_"))]
    return [file for child in visible for file in _list_table_files(child)]


def _detect_kind(path: Path) -> str | None:
    header = read_header(path)
    if header.kind or not header.delimiter:
        return header.kind or ("relatedness" if "kinship" in header.names else None)
    first_line, *other_lines = [line for line in read_first_lines(path) if line.strip()] or [""]
    if {"id1", "id2", "kinship"} <= set(re.findall(r"\w+", first_line.lower())):
        return "relatedness"
    if _WITHDRAWALS_NAME.search(path.name):
        return "withdrawals"
    if not first_line or not all(map(_is_person_id, other_lines or [first_line])):
        return None
    if _CARRIERS_NAME.search(path.name):
        return "lynch_carriers"
    if _is_person_id(first_line):
        return "withdrawals"
    raise CrcriskError(
        f"{path} lists ids under a header, and could be withdrawals or carriers. Put "
        "'withdrawals' or 'carriers' in its name, or move it out of the directory."
    )


def _is_person_id(line: str) -> bool:
    try:
        return normalize_id(line.strip(" \t,;")).removeprefix("-").isdecimal()
    except CellError:
        return True  # A corrupted id, which the loader will report.
