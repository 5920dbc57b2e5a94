from pathlib import Path
from typing import Annotated

import typer

from crcrisk import progress
from crcrisk.tables.dates import DateOrder


def run_command(
    polyps_file: Annotated[
        Path,
        typer.Argument(
            help="A row per polyp: person_id, exam_date, size_mm, site, histology, dysplasia, "
            "pedunculated, piecemeal. CSV, TSV, xlsx or Parquet."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The table to write: .csv, .tsv or .parquet.")],
    date_order: Annotated[
        DateOrder | None,
        typer.Option(help="How to read 01/02/2020, if no other date shows the order."),
    ] = None,
) -> None:
    """Apply four surveillance guidelines to each colonoscopy in a table of polyps.

    Reports the first interval of USMSTF 2012, USMSTF 2020, BSG 2020 and ESGE 2020, with the rule
    that applied. For research, not for the care of patients.
    """
    from crcrisk.api.guidelines import GUIDELINES, apply_guidelines

    intervals = apply_guidelines(polyps_file, out, date_order)
    counts = (
        intervals.groupby("guideline")["action"]
        .value_counts()
        .unstack(0)
        .sort_index(key=lambda actions: actions.astype(str))
    )
    print(counts[list(GUIDELINES)].rename_axis(index=None, columns="exams").to_string())
    progress.log_info(f"Wrote {out}.")
