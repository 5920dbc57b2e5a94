"""Read-only queries on a release or on the draft."""

import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from crcrisk.engine.release.releases import Release
from crcrisk.engine.sql.database import Connection, redact_error
from crcrisk.engine.sql.quoting import quote_identifier, quote_literal
from crcrisk.errors import CrcriskError
from crcrisk.project.paths import ProjectPaths
from crcrisk.tables.formulas import FORMULA, FORMULA_START, SIGNED_NUMBER, escape_formula

if TYPE_CHECKING:
    import pandas as pd

type Parameters = Mapping[str, object] | Sequence[object] | None

# Both patterns apply to a statement with its comments removed.
_EXPLAIN_PREFIX = re.compile(
    r"\s*explain\s*(analy[sz]e\b|\(\s*(analy[sz]e|format)\b[^)]*\))?", re.IGNORECASE
)
_COPY_IN_CTE = re.compile(r"\b(as|materialized)\s*\(\s*copy\b", re.IGNORECASE)


def sql(
    query: str,
    project: Path | str = ".",
    *,
    draft: bool = False,
    release: str | None = None,
    parameters: Parameters = None,
) -> pd.DataFrame:
    """Run one read-only `query` (SELECT, PIVOT, DESCRIBE, SUMMARIZE or EXPLAIN) on a release.

    `release` is a tag or id. With `draft`, the query reads the tables built so far instead.
    `parameters` is a mapping for `$name` placeholders, or a sequence for `?`.
    """
    with execute_query(query, project, draft, release, parameters) as relation:
        frame: pd.DataFrame = relation.df()
        return frame


def sql_to_file(
    query: str,
    out: Path | str,
    project: Path | str = ".",
    *,
    draft: bool = False,
    release: str | None = None,
    parameters: Parameters = None,
) -> None:
    """Like `sql`, but stream the rows to `out`: .parquet, .csv or .tsv (optionally with .gz).

    No disclosure control is applied, so the file must stay in the secure environment.
    """
    from crcrisk.tables.writer import DELIMITERS, replace_atomically, validate_output_path

    out = Path(out)
    validate_output_path(out, _list_input_files(project) if out.exists() else ())
    name = out.name.lower()
    with (
        execute_query(query, project, draft, release, parameters) as relation,
        replace_atomically(out) as temporary,
    ):
        if name.endswith(".parquet"):
            relation.write_parquet(str(temporary), use_tmp_file=False)
        else:
            escape_formulas(relation).write_csv(
                str(temporary),
                sep=DELIMITERS[Path(name.removesuffix(".gz")).suffix],
                compression="gzip" if name.endswith(".gz") else "none",
                use_tmp_file=False,
            )


def connect(project: Path | str = ".", *, release: str | None = None) -> Connection:
    """Open a read-only DuckDB connection to `release` (a tag or id; default: the current one).

    The connection never blocks a run, and keeps its release after a newer one is published.
    """
    return _connect_to_release(ProjectPaths.from_directory(project).releases.find_release(release))


@contextmanager
def open_release(release: Release) -> Iterator[Connection]:
    """Connect to `release`, and explain the failure of its views after a move of the project."""
    with _connect_to_release(release) as connection:
        try:
            yield connection
        except duckdb.IOException as error:
            if release.manifest.store not in str(error):
                raise
            raise CrcriskError(
                f"The release's store is no longer in {release.manifest.store}. If the project "
                "has moved, `crcrisk run` updates the store paths without rebuilding."
            ) from None


@contextmanager
def execute_query(
    query: str, project: Path | str, draft: bool, release: str | None, parameters: Parameters
) -> Iterator[duckdb.DuckDBPyRelation]:
    """Yield the result of `query`. DuckDB's errors are redacted, also while rows are fetched."""
    if draft and release:
        raise CrcriskError("--draft and --release cannot be combined.")
    releases = ProjectPaths.from_directory(project).releases
    try:
        with (
            _connect_to_draft(project) if draft else open_release(releases.find_release(release))
        ) as connection:
            _validate_query(connection, query, parameters)
            yield connection.sql(query, params=parameters or None)
    except duckdb.Error as error:
        message = str(redact_error(error, "The query"))
        if draft and isinstance(error, duckdb.CatalogException):
            message += " The draft omits stale tables: build one with `crcrisk run --select`."
        raise CrcriskError(message) from None


def escape_formulas(relation: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """Apply `escape_formula` to the column names and text columns of `relation`, inside DuckDB."""
    first_characters = tuple(code for code in range(128) if re.match(FORMULA_START, chr(code)))
    projections = []
    for index, (name, dtype) in enumerate(zip(relation.columns, relation.types, strict=True), 1):
        value = f"#{index}"
        if dtype.id in ("varchar", "enum"):
            # Testing the first character spares most values the regular expressions.
            value = (
                f"case when ascii({value}::varchar) not in {first_characters} then {value} "
                f"when regexp_matches({value}, {quote_literal(SIGNED_NUMBER)}) then {value} "
                f"when regexp_matches({value}, {quote_literal(FORMULA)}) then '''' || {value} "
                f"else {value} end"
            )
        projections.append(f"{value} as {quote_identifier(escape_formula(name))}")
    return relation.project(", ".join(projections))


def _validate_query(connection: Connection, query: str, parameters: Parameters) -> None:
    """Reject all but one read statement: a read-only connection can still COPY over a file."""
    statements = connection.extract_statements(query)
    if len(statements) != 1 or not _is_read_only(connection, query):
        raise CrcriskError(
            "Expected exactly one SELECT, PIVOT, DESCRIBE, SUMMARIZE or EXPLAIN statement. "
            "To write the result to a file, use --out."
        )
    expected = statements[0].named_parameters
    if isinstance(parameters, Mapping):
        supplied = set(parameters)
    else:
        supplied = {str(position) for position, _ in enumerate(parameters or (), 1)}
    if {name.lower() for name in expected} != {name.lower() for name in supplied}:
        raise CrcriskError(
            f"The query's parameters are {sorted(expected)}, but got values for {sorted(supplied)}."
        )
    if expected and statements[0].type == duckdb.StatementType.MULTI:
        raise CrcriskError("A PIVOT with parameters must list its columns: ON column IN (...).")


def _is_read_only(connection: Connection, query: str) -> bool:
    """Return whether `query`, after any EXPLAIN, is valid as a subquery and contains no COPY."""
    source = query.encode()  # Token offsets count bytes.
    tokens = duckdb.tokenize(query)
    ends = [start for start, _ in tokens[1:]] + [len(source)]
    statement = "".join(
        " " if token_type == duckdb.token_type.comment else source[start:end].decode()
        for (start, token_type), end in zip(tokens, ends, strict=True)
    ).strip("; \t\r\n")
    if prefix := _EXPLAIN_PREFIX.match(statement):
        statement = statement[prefix.end() :]
    try:
        connection.extract_statements(f"from ({statement})")
    except duckdb.ParserException:
        return False
    return not _COPY_IN_CTE.search(statement)


def _connect_to_release(release: Release) -> Connection:
    if release.manifest.purged:
        warnings.warn(
            f"Release {release.id} has been purged. Its tables omit the people who withdrew, its "
            "results still count them, and its views of bulk data are removed.",
            stacklevel=2,
        )
    return release.connect()


def _connect_to_draft(path: Path | str) -> Connection:
    from crcrisk.project.project import ENGINE_CACHE_KEY, Project

    engine_name = ProjectPaths.from_directory(path).store.read_cache(ENGINE_CACHE_KEY)
    builder = Project(path, engine_name).builder
    built_tables: set[str] = set()
    for node in builder.graph.nodes:
        is_readable = not node.tables[0].view or built_tables.issuperset(node.inputs)
        if is_readable and builder.read_build_record(node):
            built_tables.update(table.name for table in node.tables)
    builder.attach_tables(built_tables)
    # A concurrent run deletes its own spill directory on exit, so this process needs another.
    spill_directory = builder.store.staging.directory / f"draft-{os.getpid()}"
    builder.connection.execute(f"set temp_directory = {quote_literal(spill_directory)}")
    return builder.connection


def _list_input_files(path: Path | str) -> list[Path]:
    from crcrisk.project.project import Project

    return [file for node in Project(path).graph.nodes for file in node.paths]
