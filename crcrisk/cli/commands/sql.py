import re
import sys
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

import typer

from crcrisk import progress
from crcrisk.cli.options import CURRENT_DIRECTORY, ProjectOption, ReleaseOption
from crcrisk.errors import CrcriskError


def run_command(
    query: Annotated[
        str | None,
        typer.Argument(help="One statement in DuckDB's SQL. Default, or `-`: standard input."),
    ] = None,
    project: ProjectOption = CURRENT_DIRECTORY,
    file: Annotated[
        Path | None, typer.Option("--file", "-f", help="Read the query from this file.")
    ] = None,
    parameters: Annotated[
        list[str] | None,
        typer.Option(
            "--param",
            metavar="NAME=VALUE",
            help="Bind `$NAME`. Put a value such as 153.0 in single quotes to bind it as text. "
            "Repeatable.",
        ),
    ] = None,
    output_format: Annotated[
        Literal["table", "csv", "json", "text"] | None,
        typer.Option("--format", help="Default: `table`. `text` prints only the values."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            help="Write the rows to a .csv, .tsv or .parquet file, with no disclosure control."
        ),
    ] = None,
    draft: Annotated[
        bool,
        typer.Option("--draft", help="Query the tables built so far, internal ones included."),
    ] = False,
    release: ReleaseOption = None,
) -> None:
    """Run a read-only query: SELECT, PIVOT, DESCRIBE, SUMMARIZE or EXPLAIN."""
    from crcrisk.api.query import execute_query, sql_to_file
    from crcrisk.cli import query_output

    if out and output_format:
        raise CrcriskError("--out and --format cannot be combined: the suffix sets the format.")
    text, values = _read_query(query, file), dict(map(_parse_parameter, parameters or ()))
    if out:
        sql_to_file(text, out, project, draft=draft, release=release, parameters=values)
        progress.log_info(f"Wrote {out}.")
        return
    with execute_query(text, project, draft, release, values) as relation:
        getattr(query_output, f"print_{output_format or 'table'}")(relation)


def _read_query(query: str | None, file: Path | None) -> str:
    if (query and file) or (query is None and not file and sys.stdin.isatty()):
        raise CrcriskError("Pass the query in one way: as an argument, with --file, or by a pipe.")
    if query not in (None, "-"):
        return str(query)
    try:
        return (file.read_bytes() if file else sys.stdin.buffer.read()).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise CrcriskError(f"{file or 'Standard input'} is not UTF-8 text.") from None


def _parse_parameter(assignment: str) -> tuple[str, str | Decimal]:
    name, separator, value = assignment.removeprefix("$").partition("=")
    if not name or not separator:
        raise CrcriskError("--param must have the form NAME=VALUE.")
    if quoted := re.fullmatch(r"'(.*)'", value):
        return name, quoted[1]
    # DuckDB casts text to the other operand's type, which would round '49.5' beside an integer.
    is_fraction = re.fullmatch(r"[-+]?(\d*\.\d+(e[-+]?\d+)?|\d+e-\d+)", value)
    return name, Decimal(value) if is_fraction else value
