from pathlib import Path
from typing import Annotated

import typer

from crcrisk import progress


def run_command(
    model_file: Annotated[
        Path, typer.Argument(help="A model file, from `fit`, a project's models/ or a paper.")
    ],
    file: Annotated[
        Path,
        typer.Argument(
            help="One row a person, with the model's inputs. CSV, TSV, xlsx or Parquet."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The table to write: .csv, .tsv or .parquet.")],
    column: Annotated[
        str | None, typer.Option(help="The new column's name, if not `risk`.")
    ] = None,
    horizon: Annotated[
        float | None, typer.Option(help="The horizon of the risk, if not the model's default.")
    ] = None,
) -> None:
    """Add each person's risk under a saved model to a table.

    Also names each row's inputs that are missing, or outside the range that the model was
    developed on. For research, not for the care of patients.
    """
    from crcrisk.studies.modelling.predict import predict

    result = predict(model_file, file, out, column=column, horizon=horizon)
    rows, name = result.rows, result.column
    print(f"Added `{name}` for {rows[name].count():,} of {len(rows):,} rows.")
    for suffix, meaning in (
        ("outside_range", "a value outside the model's usual range"),
        ("missing_inputs", "a missing input"),
    ):
        if count := rows[f"{name}_{suffix}"].count():
            print(f"Rows with {meaning}: {count:,}. See `{name}_{suffix}`.")
    if result.simulated:
        print("The model was fitted to simulated data, and says nothing about real people.")
    progress.log_info(f"Wrote {out}.")
