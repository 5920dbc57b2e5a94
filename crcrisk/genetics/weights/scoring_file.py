"""Parse a scoring file into integer-coded rows and weights."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from crcrisk.errors import CrcriskError
from crcrisk.genetics import keys, text
from crcrisk.genetics.files import CATALOG_ID
from crcrisk.genetics.records import ROW, EffectModel, Rows, concatenate_records
from crcrisk.genetics.weights.columns import (
    COMPLEX_FLAGS,
    GENOTYPE_WEIGHTS,
    OTHER_ALLELES,
    WEIGHT_PREFIX,
    Columns,
    IrregularFormatError,
    read_irregular_columns,
    read_regular_columns,
    require_columns,
    split_comments,
)
from crcrisk.genetics.weights.header import ScoreHeader

_FLAGS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1"], 1),
    **dict.fromkeys(["false", "f", "no", "n", "0", "", "na", "none", "."], 0),
}
_EFFECT_TYPES = {
    **dict.fromkeys(["", "additive"], EffectModel.ADDITIVE),
    **dict.fromkeys(["dominant", "is_dominant"], EffectModel.DOMINANT),
    **dict.fromkeys(["recessive", "is_recessive"], EffectModel.RECESSIVE),
}
# For example 1:100, chr1:100:A:G, 1:100_A_G, 1-100-A-G, chr1_100_A_G_b38 or 1:100[b37]A,G.
_POSITIONAL_ID = (
    r"(?i)^(?:chr)?(?P<chromosome>\d\d?|XY?|Y|MT?)[:_-](?P<position>\d{1,10})"
    r"(?:(?:[:_-]|\[\w+\])(?P<first>[ACGT]+)[:_/>,-](?P<second>[ACGT]+))?(?:[:_].*)?$"
)


@dataclass(frozen=True)
class ParsedScore:
    label: str
    """The score's name within a file that contains several; otherwise empty."""
    header: ScoreHeader
    rows: Rows
    genotype_weights: NDArray[np.float64]
    """The weights of 0, 1 and 2 effect alleles for each of `rows`; empty if the file has none."""
    names: list[pa.Array]
    """The variant names of the whole file, in batches."""


def read_scoring_file(path: Path) -> list[ParsedScore]:
    """Return the scores in `path`: one, or one per weight column or `accession`."""
    comments, chunks = split_comments(path)
    header = ScoreHeader.from_lines(comments)
    try:
        batches = read_regular_columns(path, chunks, is_machine_written=header.rows_declared > 0)
        scores = _parse_scores(path, header, batches)
    except IrregularFormatError:
        scores = _parse_scores(path, header, [read_irregular_columns(path)])
    if not any(len(score.rows) for score in scores):
        raise CrcriskError(f"{path} has a header but no rows. Copy or download it again.")
    if len(scores) == 1:
        return [replace(scores[0], label="")]
    # The header describes the file, so only its build applies to each score.
    return [
        replace(score, header=ScoreHeader(_parse_id(score.label), genome_build=header.genome_build))
        for score in scores
    ]


def _parse_id(label: str) -> str:
    match = CATALOG_ID.match(label)
    return match[0].upper() if match else ""


def _parse_scores(path: Path, header: ScoreHeader, batches: Iterable[Columns]) -> list[ParsedScore]:
    rows: dict[str, list[Rows]] = {}
    genotype_weights: dict[str, list[NDArray[np.float64]]] = {}
    names = []
    for batch in batches:
        names.append(_select_names(batch))
        for label, columns in _split_scores(batch):
            batch_rows, batch_weights = _convert_columns(path, columns)
            rows.setdefault(label, []).append(batch_rows)
            genotype_weights.setdefault(label, []).append(batch_weights)
    return [
        ParsedScore(
            label,
            header,
            concatenate_records(rows[label], ROW),
            np.concatenate(genotype_weights[label]),
            names,
        )
        for label in rows
    ]


def _split_scores(columns: Columns) -> Iterator[tuple[str, Columns]]:
    """Yield the label and rows of each score. An empty weight excludes a row from that score."""

    def select_rows(mask: pa.Array) -> Columns:
        return {name: values.filter(mask) for name, values in columns.items()}

    if weight_names := [name for name in columns if name.startswith(WEIGHT_PREFIX)]:
        for name in weight_names:
            selected = select_rows(columns[name].is_valid())
            yield name.removeprefix(WEIGHT_PREFIX), selected | {"effect_weight": selected[name]}
    elif "accession" in columns:
        accessions = columns["accession"].dictionary_decode()
        for accession in columns["accession"].dictionary:
            yield accession.as_py(), select_rows(pc.equal(accessions, accession))
    else:
        yield "", columns


def _convert_columns(path: Path, columns: Columns) -> tuple[Rows, NDArray[np.float64]]:
    """Return the non-blank rows of `columns`, and their per-genotype weights."""
    require_columns(path, columns)
    effect = columns["effect_allele" if "effect_allele" in columns else "A1"]
    rows = np.zeros(len(effect), ROW)
    rows["effect"] = text.encode_categories(effect, keys.encode_allele)
    for name in reversed(OTHER_ALLELES):
        if name in columns:
            allele = text.encode_categories(columns[name], keys.encode_allele)
            usable = (allele != keys.UNKNOWN) & (allele != rows["effect"])
            np.copyto(rows["other"], allele, where=usable)

    # If harmonisation failed, the author's position is in another build and must not be used.
    is_harmonised = "hm_pos" in columns
    chromosome, position = ("hm_chr", "hm_pos") if is_harmonised else ("chr_name", "chr_position")
    if chromosome in columns:
        chromosomes = text.encode_categories(columns[chromosome], keys.encode_chromosome)
        positions = np.zeros(len(rows), np.int64)
        if position in columns:
            positions = text.to_numpy(columns[position], np.int64)
        rows["locus"] = keys.encode_loci(chromosomes, positions)
    if len(names := _select_names(columns)):
        rows["name"] = keys.hash_name_array(names)
        _apply_positional_ids(rows, names, use_positions=not is_harmonised)

    genotype_weights = _set_weights(path, rows, columns)
    is_nonblank = (rows["effect"] != keys.UNKNOWN) | (rows["model"] != EffectModel.NO_WEIGHT)
    if is_nonblank.all():
        return rows, genotype_weights
    is_nonblank |= (rows["locus"] != keys.UNKNOWN) | (rows["name"] != keys.UNKNOWN)
    return rows[is_nonblank], genotype_weights[is_nonblank[: len(genotype_weights)]]


def _apply_positional_ids(rows: Rows, names: pa.Array, use_positions: bool) -> None:
    """Fill in the missing positions and other alleles of `rows` from `names` like `1:100:A:G`."""
    has_position = rows["locus"] & keys.POSITION_MASK != 0
    if (has_position & (rows["other"] != keys.UNKNOWN)).all():
        return
    fields = pc.extract_regex(names, _POSITIONAL_ID)
    if fields.null_count == len(fields):
        return
    chromosome, _, *alleles = (
        field.dictionary_encode(null_encoding="encode") for field in fields.flatten()
    )
    if use_positions:
        chromosomes = text.encode_categories(chromosome, lambda v: keys.encode_chromosome(v or ""))
        positions = fields.flatten()[1].cast(pa.int64())
        loci = keys.encode_loci(chromosomes, text.to_numpy(positions, np.int64))
        np.copyto(rows["locus"], loci, where=~has_position & (chromosomes != keys.UNKNOWN))
    first, second = (
        text.encode_categories(allele, lambda v: keys.encode_allele(v or "")) for allele in alleles
    )
    is_listed = (rows["effect"] == first) | (rows["effect"] == second)
    other = first + second - rows["effect"]
    np.copyto(rows["other"], other, where=is_listed & (rows["other"] == keys.UNKNOWN))


def _select_names(columns: Columns) -> pa.Array:
    """Return the harmonised rsID of each row if it has one, otherwise the author's name."""
    name_columns = [
        pc.ascii_trim_whitespace(columns[n]) for n in ("hm_rsID", "rsID") if n in columns
    ]
    if len(name_columns) == 2:
        return pc.if_else(pc.starts_with(name_columns[0], pattern="rs"), *name_columns)
    return name_columns[0] if name_columns else text.to_arrow_strings([])


def _set_weights(path: Path, rows: Rows, columns: Columns) -> NDArray[np.float64]:
    """Fill the `weight` and `model` fields of `rows`, and return the per-genotype weights."""

    def read_weights(name: str) -> NDArray[np.float64]:
        if name not in columns:
            return np.full(len(rows), np.nan)
        return text.to_numpy(columns[name], np.float64, np.nan)

    def read_flag(name: str) -> NDArray[np.bool_]:
        if name not in columns:
            return np.zeros(len(rows), bool)
        values = text.encode_categories(
            columns[name], lambda word: _FLAGS.get(word.strip().lower(), -1)
        )
        if (values < 0).any():
            raise CrcriskError(
                f"{path}, row {values.argmin() + 1}, column '{name}': write True or False."
            )
        return values.astype(bool)

    def encode_effect_type(word: str) -> int:
        return _EFFECT_TYPES.get(word.strip().lower(), EffectModel.UNSUPPORTED)

    rows["weight"] = weight = read_weights("effect_weight")
    model = np.zeros(len(rows), np.uint8)
    if "effect_type" in columns:
        model[:] = text.encode_categories(columns["effect_type"], encode_effect_type)
    dominant, recessive = read_flag("is_dominant"), read_flag("is_recessive")
    model[dominant] = EffectModel.DOMINANT
    model[recessive] = EffectModel.RECESSIVE
    model[~np.isfinite(weight)] = EffectModel.NO_WEIGHT
    genotype_weights = np.empty((0, len(GENOTYPE_WEIGHTS)))
    if GENOTYPE_WEIGHTS[0] in columns:
        genotype_weights = np.column_stack([read_weights(name) for name in GENOTYPE_WEIGHTS])
        model[np.isfinite(genotype_weights).all(axis=1)] = EffectModel.PER_GENOTYPE
    model[dominant & recessive] = EffectModel.UNSUPPORTED
    for name in COMPLEX_FLAGS:
        model[read_flag(name)] = EffectModel.UNSUPPORTED
    rows["model"] = model
    return genotype_weights
