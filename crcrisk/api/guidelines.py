"""The `guidelines` tool: runs the guidelines' SQL without a project, on each exam separately."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from crcrisk import progress
from crcrisk.engine.sql import database
from crcrisk.engine.sql.packaged import PACKAGED_SQL
from crcrisk.sources.schema import POLYPS
from crcrisk.sources.tabular.polyps import EXAM_KEY, merge_deliveries, read_polyps
from crcrisk.tables.reader import DateOrder
from crcrisk.tables.writer import validate_output_path, write_table

GUIDELINES = ("usmstf_2012", "usmstf_2020", "bsg_2020", "esge_2020")
_EXAMS_PER_BATCH = 100_000
"""Bounds DuckDB's memory, so that no record is spilled to disk."""
# The rules only join and group by an exam's key, so an integer index can replace it.
_EXAMS = "select exam as person_id, true as exam_date from exams"
_POLYPS = """
    select
        exam as person_id, true as exam_date, size_mm::double as size_mm,
        site::varchar as site, histology::varchar as histology, dysplasia::varchar as dysplasia,
        pedunculated::boolean as pedunculated, piecemeal::boolean as piecemeal
    from polyps
"""
_FINDINGS = """
    select * exclude (person_id, exam_date, worst_case) from guidelines.findings
    order by person_id, worst_case
"""
_RECOMMENDATIONS = """
    select guideline, action, min_months, max_months, rule
    from guidelines.recommendations
    order by person_id, list_position(?, guideline)
"""


def apply_guidelines(
    polyps_file: Path | str, out: Path | str | None = None, date_order: DateOrder | None = None
) -> pd.DataFrame:
    """Return each surveillance guideline's first interval after each exam in a table of polyps.

    Args:
        polyps_file: A table with one row per polyp.
        out: A .csv, .tsv or .parquet file to which the result is also written.
        date_order: How to read 01/02/2020 if no other date shows the order.
    """
    path = Path(polyps_file)
    if out is not None:
        validate_output_path(Path(out), [path])
    # The polyps are not bound to a name, so they are freed before the result is written.
    intervals = recommend_intervals(*_read_exams_and_polyps(path, date_order))
    if out is not None:
        write_table(intervals, out)
    frame: pd.DataFrame = intervals.to_pandas(types_mapper={pa.int32(): pd.Int32Dtype()}.get)
    return frame


def _read_exams_and_polyps(
    path: Path, date_order: DateOrder | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    rows, (duplicate_count,) = merge_deliveries([read_polyps(path, date_order)], [path])
    if duplicate_count:
        progress.log_info(f"{path}: {duplicate_count:,} rows repeat a polyp_id, and were skipped.")
    exams = rows[EXAM_KEY].drop_duplicates(ignore_index=True)
    return exams, rows.loc[rows["is_polyp"], list(POLYPS.columns)]


def recommend_intervals(exams: pd.DataFrame, polyps: pd.DataFrame) -> pa.Table:
    """Return a row per guideline for each row of `exams`. `polyps` is like `records.polyps`."""
    exam_index = pd.MultiIndex.from_frame(exams)
    indices = exam_index.get_indexer(pd.MultiIndex.from_frame(polyps[EXAM_KEY]))
    indexed_polyps = polyps.drop(columns=EXAM_KEY).assign(exam=indices)
    results = []
    for start in range(0, len(exams), _EXAMS_PER_BATCH):
        stop = start + _EXAMS_PER_BATCH
        batch = indexed_polyps[(start <= indices) & (indices < stop)]
        results.append(_evaluate_rules(exams[start:stop], batch.assign(exam=batch["exam"] - start)))
    return pa.concat_tables(results)


def _evaluate_rules(exams: pd.DataFrame, polyps: pd.DataFrame) -> pa.Table:
    """The column `exam` of `polyps` is a row index of `exams`."""
    indices = np.arange(len(exams))
    with database.open_connection() as connection:
        connection.register("exams", pa.table({"exam": indices}))
        connection.register("polyps", pa.table(polyps))
        database.create_view(connection, "surveillance.baseline_exams", _EXAMS)
        database.create_view(connection, "surveillance.baseline_polyps", _POLYPS)
        connection.execute("create schema guidelines")
        _create_tables(connection, "polyps", "findings")
        # Exams with equal findings have equal results, so the rules run on the first of each group.
        findings = pd.DataFrame(connection.sql(_FINDINGS).df().to_numpy().reshape(len(exams), -1))
        groups = findings.groupby(list(findings), sort=False).ngroup()
        connection.register("firsts", pa.table({"exam": indices[~groups.duplicated()]}))
        connection.execute("delete from guidelines.findings where person_id not in (from firsts)")
        _create_tables(connection, *GUIDELINES, "recommendations")
        results = connection.sql(_RECOMMENDATIONS, params=[list(GUIDELINES)]).to_arrow_table()
    rows = np.arange(len(results)).reshape(-1, len(GUIDELINES))[groups].ravel()
    table = pa.Table.from_pandas(exams, preserve_index=False).take(indices.repeat(len(GUIDELINES)))
    for name, column in zip(results.column_names, results.columns, strict=True):
        encoded = column.dictionary_encode() if column.type == pa.string() else column
        table = table.append_column(name, encoded.take(rows))
    return table


def _create_tables(connection: database.Connection, *names: str) -> None:
    for name in names:
        select = (PACKAGED_SQL / "guidelines" / f"{name}.sql").read_text(encoding="utf-8")
        connection.execute(f"create table guidelines.{name} as {select}")
