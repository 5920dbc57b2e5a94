"""Load precomputed scores: one column per score, or the output of PLINK or pgsc_calc."""

import re
from pathlib import Path

import pandas as pd

from crcrisk import progress
from crcrisk.engine.execution.context import NodeContext
from crcrisk.errors import CrcriskError
from crcrisk.genetics.files import CATALOG_ID
from crcrisk.genetics.people import count_duplicate_rows, filter_known_people
from crcrisk.sources.load_statistics import LoadStatistics
from crcrisk.studies.composite import tables as t
from crcrisk.tables.header import normalize_column_name
from crcrisk.tables.ids import PERSON_ID_ALIASES
from crcrisk.tables.reader import InputTable, read_table

PLINK_SUFFIX = re.compile(r"_(SUM|AVG)$", re.IGNORECASE)
_CATALOG_FILE = re.compile(rf"({CATALOG_ID.pattern})(_hmPOS_GRCh3[78])?", re.IGNORECASE)
_COUNTS = re.compile(r"(nmiss_)?allele_ct|named_allele_dosage_sum|denom|cnt2?", re.IGNORECASE)
_PHENOTYPE = re.compile(r"pheno\d*", re.IGNORECASE)
_PERSON_COLUMNS = ("FID", "SID", "sampleset")
_IDS = {normalize_column_name(header) for header in ("person_id", *PERSON_ID_ALIASES)}


def load_precomputed_scores(context: NodeContext) -> None:
    """Merge the `ready_scores` files, which may contain different people, scores or both."""
    frames, report = [], []
    for path in context.node.files["ready_scores"]:
        ids, values = read_precomputed_scores(path)
        statistics = LoadStatistics(path, "ready_scores")
        is_valid = filter_known_people(context, ids.to_frame(), statistics)
        frames.append(values.loc[ids[is_valid].unique()].rename_axis("person_id").reset_index())
        statistics.counts["duplicate"] = count_duplicate_rows(frames)
        report.append(statistics.to_report_row())
    if not frames:
        return
    scores = frames[0]
    if len(frames) > 1:
        by_person = pd.concat(frames).groupby("person_id", as_index=False)
        scores = by_person.max()
        if not scores.equals(by_person.min()):
            raise CrcriskError(
                "Two files under `ready_scores` have different values of one score for one person. "
                "Keep each person's score in one file, and use distinct ids for different cohorts."
            )
    context.write_table(t.PRECOMPUTED.name, scores)
    context.write_table(context.node.tables[-1].name, report)


def read_precomputed_scores(path: Path) -> tuple[pd.Series[str], pd.DataFrame]:
    """Return the id of each row of `path`, and the scores indexed by person."""
    table = read_table(
        path,
        ["person_id"],
        optional=_PERSON_COLUMNS,
        aliases={"person_id": PERSON_ID_ALIASES},
        numeric_except=["person_id", *PERSON_ID_ALIASES, *_PERSON_COLUMNS, "PGS"],
    )
    ids = table.read_ids("person_id")
    scores = (
        _read_long_format(table, ids)
        if "PGS" in table and "SUM" in table
        else _read_wide_format(table, ids)
    )
    headers: dict[str, str] = {}
    for header in scores.columns:
        if (other := headers.setdefault(name := _parse_score_name(header), header)) != header:
            raise CrcriskError(f"{path}: '{other}' and '{header}' are both {name}. Remove one.")
    scores.columns = pd.Index(list(headers))
    return ids, scores


def _read_long_format(table: InputTable, ids: pd.Series[str]) -> pd.DataFrame:
    """Pivot the output of pgsc_calc, which has one row per person and score."""
    rows = pd.MultiIndex.from_arrays([ids, table.read_text("PGS", required=True)])
    table.reject_rows(
        rows.duplicated(), "person_id", "repeats for the same score. Keep one of the rows"
    )
    return table.read_numbers("SUM").set_axis(rows).unstack()


def _read_wide_format(table: InputTable, ids: pd.Series[str]) -> pd.DataFrame:
    table.reject_rows(
        ids.duplicated(), "person_id", "repeats an earlier row's. Keep a row a person"
    )
    headers = [table.get_header(name) for name in table.other_columns]
    scores = select_score_columns(headers)
    if not scores:
        raise CrcriskError(f"{table.path} contains no score. Add a column for each.")
    if unused := sorted(set(headers) - set(scores)):
        progress.log_info(f"{table.path}: columns not used: {', '.join(unused[:20])}.")
    try:
        return pd.DataFrame(table.read_matrix(scores), ids, scores, copy=False)
    except CrcriskError as error:
        raise CrcriskError(f"{error} If the column is not a score, remove it.") from None


def select_score_columns(headers: list[str]) -> list[str]:
    """Return the scores among `headers`. PLINK writes phenotypes, then counts, then scores."""
    first_count = next((i for i, header in enumerate(headers) if _COUNTS.fullmatch(header)), 0)
    present = {header.upper() for header in headers}
    return [
        header
        for i, header in enumerate(headers)
        if (i >= first_count or PLINK_SUFFIX.search(header) or CATALOG_ID.search(header))
        and normalize_column_name(header) not in _IDS
        and not (_COUNTS.fullmatch(header) or _PHENOTYPE.fullmatch(header))
        and not (header.upper().endswith("_AVG") and f"{header[:-4].upper()}_SUM" in present)
    ]


def _parse_score_name(header: str) -> str:
    """Reduce a Catalog file name in `header` to its id, which is the name of a computed score."""
    catalog_file = _CATALOG_FILE.fullmatch(PLINK_SUFFIX.sub("", header))
    return catalog_file[1].upper() if catalog_file else header
