"""Read the columns of a scoring file under their PGS Catalog names."""

import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from crcrisk.errors import CrcriskError
from crcrisk.genetics import text
from crcrisk.tables.header import normalize_column_name

Columns = dict[str, pa.Array]

GENOTYPE_WEIGHTS = ("dosage_0_weight", "dosage_1_weight", "dosage_2_weight")
COMPLEX_FLAGS = ("is_haplotype", "is_diplotype", "is_interaction")
OTHER_ALLELES = ("other_allele", "A2", "A1", "REF", "ALT", "hm_inferOtherAllele")
"""A row's other allele is the first of these that is present and is not its effect allele."""
WEIGHT_PREFIX = "effect_weight_"
"""Starts the name of each weight column in a file with several scores."""

_TYPES = {
    **dict.fromkeys(["rsID", "hm_rsID"], pa.string()),
    **dict.fromkeys(["chr_position", "hm_pos"], pa.int64()),
    **dict.fromkeys(["effect_weight", *GENOTYPE_WEIGHTS], pa.float64()),
    **dict.fromkeys(["chr_name", "hm_chr", "effect_allele", *OTHER_ALLELES], text.CATEGORY),
    **dict.fromkeys(["is_dominant", "is_recessive", *COMPLEX_FLAGS], text.CATEGORY),
    **dict.fromkeys(["effect_type", "accession"], text.CATEGORY),
}
ALIASES = {
    "rsID": (
        *("SNP", "ID", "variant_id", "variant", "marker", "MarkerName", "SNPID"),
        *("rs", "rs_number", "varID", "Predictor"),
    ),
    "chr_name": ("chr", "chrom", "chromosome"),
    "chr_position": (
        *("position", "pos", "bp", "base_pair_location", "GENPOS"),
        *("position_hg19", "position_hg38", "pos_grch37", "pos_grch38"),
    ),
    "effect_allele": ("EA", "risk_allele", "tested_allele", "coded_allele"),
    "other_allele": (
        *("reference_allele", "OA", "NEA", "non_effect_allele", "A0", "ALLELE0"),
        *("non_risk_allele", "non_coded_allele"),
    ),
    "effect_weight": ("weight", "beta", "log_or"),
}
# These apply only without one of the names above, next to which they have other meanings.
_FALLBACK_ALIASES = {
    "rsID": ("Name",),
    "effect_weight": ("effect", "effect_size", "A1Effect", "Effect1", "ln_or", "log_hr", "b"),
}
# Allele1 is the effect allele of BOLT-LMM and regenie (ALLELE0) and of METAL (Effect), but the
# other allele of SAIGE.
_ALLELE1_EVIDENCE = {"allele0", "effect"}
_PLINK_LAYOUT = ("rsID", "effect_allele", "effect_weight")
_NUMBER, _ALLELE = rb"[-+.\d][-+.\deE]*", rb"[A-Za-z]+"
_HEADERLESS_LAYOUTS = {
    re.compile(rb"\S+ +%s +%s\s*" % (_ALLELE, _NUMBER)): _PLINK_LAYOUT,
    # The output of PRS-CS and PRS-CSx.
    re.compile(rb"\d\d?\s+\S+\s+\d+\s+%s\s+%s\s+%s\s*" % (_ALLELE, _ALLELE, _NUMBER)): (
        *("chr_name", "rsID", "chr_position"),
        *("effect_allele", "other_allele", "effect_weight"),
    ),
}
_FOURTH = "unnamed fourth column"


class IrregularFormatError(Exception):
    """The file is not regular tab-separated text, as the Catalog publishes."""


def split_comments(path: Path) -> tuple[list[str], Iterator[bytes]]:
    """Return the leading `#` lines of `path`, and the remainder in chunks of complete lines."""
    chunks = text.align_to_lines(text.read_chunks(path))
    chunk = next(chunks, b"").removeprefix(b"\xef\xbb\xbf")
    comments, start = [], 0
    while chunk.startswith((b"#", b'"#'), start) and (end := chunk.find(b"\n", start) + 1):
        comments.append(chunk[start:end].decode(errors="replace"))
        start = end
    return comments, itertools.chain([chunk[start:]], chunks)


def read_regular_columns(
    path: Path, chunks: Iterator[bytes], is_machine_written: bool
) -> Iterator[Columns]:
    """Parse the tab-separated `chunks` of `path` without pandas, or raise IrregularFormatError."""
    first_chunk = next(chunks)
    first_line, _, first_rows = first_chunk.partition(b"\n")
    header = first_line.decode(errors="replace").rstrip("\r").split("\t")
    for pattern, layout in _HEADERLESS_LAYOUTS.items():
        if pattern.fullmatch(first_line):
            header, first_rows = list(layout), text.convert_whitespace_to_tabs(first_chunk)
            chunks = map(text.convert_whitespace_to_tabs, chunks)
            is_machine_written |= layout is not _PLINK_LAYOUT
    if len(set(header)) < len(header) or b"\r" in first_line[:-1]:
        raise IrregularFormatError
    indices = _locate_columns(path, header)
    if not indices.keys() & {"effect_allele", "A1"}:
        raise IrregularFormatError
    types = {index: _TYPES.get(name, pa.float64()) for name, index in indices.items()}
    if is_machine_written and types.get(len(header) - 1) in (pa.float64(), pa.int64()):
        text.require_final_newline(path)
    for chunk in itertools.chain([first_rows], chunks):
        if chunk and not chunk.isspace():
            parsed = _parse_chunk(chunk, header, types)
            yield {name: parsed[index] for name, index in indices.items()}


def read_irregular_columns(path: Path) -> Columns:
    """Read any table that a person or a spreadsheet saved at `path`."""
    from crcrisk.tables.reader import read_table  # pandas is slow to import.

    table = read_table(
        path, optional=[*_TYPES, _FOURTH], aliases=ALIASES, headerless=[*_PLINK_LAYOUT, _FOURTH]
    )
    if _FOURTH in table:
        raise CrcriskError(
            f"{path} has over three columns and no header that is understood. Add one, with "
            "names such as rsID, chr_name, chr_position, effect_allele and effect_weight."
        )
    columns = {}
    for name, index in _locate_columns(path, table.headers).items():
        header, type_ = table.headers[index], _TYPES.get(name, pa.float64())
        if type_ in (pa.string(), text.CATEGORY):
            cells = text.to_arrow_strings(table.read_text(header).fillna("").tolist())
            columns[name] = cells if type_ == pa.string() else cells.dictionary_encode()
            continue
        values = table.read_numbers(header)
        if type_ == pa.int64():
            table.reject_rows(values % 1 > 0, header, "is not a whole number. Correct the position")
        columns[name] = pa.array(values, type_, from_pandas=True)
    return columns


def require_columns(path: Path, columns: Columns) -> None:
    if not columns.keys() & {"effect_allele", "A1"}:
        raise CrcriskError(f"{path} has no column 'effect_allele'. Name it in a header row.")
    if "effect_weight" not in columns and not all(name in columns for name in GENOTYPE_WEIGHTS):
        raise CrcriskError(
            f"{path} has no column 'effect_weight'. Add one: for odds ratios, their logarithms."
        )
    if not columns.keys() & {"rsID", "hm_rsID", "chr_position", "hm_pos"}:
        raise CrcriskError(f"{path} needs a column 'rsID', or 'chr_name' and 'chr_position'.")


def _locate_columns(path: Path, header: Sequence[str]) -> dict[str, int]:
    """Return the index in `header` of each recognised column, by its Catalog name."""
    normalized = [normalize_column_name(cell) for cell in header]

    def find_indices(aliases: Sequence[str]) -> list[int]:
        names = map(normalize_column_name, aliases)
        return [index for name in names for index, cell in enumerate(normalized) if cell == name]

    indices = {}
    for name in _TYPES:
        matches = find_indices([name]) or find_indices(ALIASES.get(name, ()))
        matches = matches or find_indices(_FALLBACK_ALIASES.get(name, ()))
        # In a meta-analysis, for example, `Weight` is the sample size and `Beta` is the weight.
        if len(matches) > 1 and name in ("effect_weight", "effect_allele", "chr_position"):
            first, second, *_ = (header[index] for index in sorted(matches))
            raise CrcriskError(
                f"{path}: '{first}' and '{second}' could each be the column '{name}'. "
                "Give that name to the correct one only."
            )
        if matches:
            indices[name] = matches[0]
    if _ALLELE1_EVIDENCE.intersection(normalized):
        for name, alias in (("A1", "allele1"), ("A2", "allele2")):
            if alias in normalized:
                indices.setdefault(name, normalized.index(alias))
    if "effect_weight" not in indices:
        for index, cell in enumerate(header):
            if match := re.fullmatch(r"(?i)effect[_ .]weight[_ .](.+)", cell.strip()):
                indices[WEIGHT_PREFIX + match[1]] = index
    return indices


def _parse_chunk(
    chunk: bytes, header: list[str], types: dict[int, pa.DataType]
) -> dict[int, pa.Array]:
    width = len(header)
    with suppress(pa.ArrowInvalid):
        columns = text.parse_columns(chunk, width, types, quoted=True)
        # An unclosed quote would merge the following rows into one cell.
        if b'"' in chunk and len(next(iter(columns.values()))) != len(chunk.strip().splitlines()):
            raise IrregularFormatError
        return columns
    if header[-1].startswith("hm_"):
        # Some harmonised files omit the last cell of a row if it is empty.
        lines = [line + b"\t" * (line.count(b"\t") == width - 2) for line in chunk.splitlines()]
        with suppress(pa.ArrowInvalid):
            return text.parse_columns(b"\n".join(lines), width, types)
    raise IrregularFormatError
