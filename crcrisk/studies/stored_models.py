"""Publish the equations in `results.models` as SQL macros and model files."""

from typing import TYPE_CHECKING

from crcrisk.studies.results import format_model_name

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_NAMESPACE = "models"


def create_model_macros(connection: DuckDBPyConnection) -> None:
    """Create the macro `models.<study>_<model>` for each equation."""
    from crcrisk.studies.modelling.model_file import parse_model
    from crcrisk.studies.modelling.model_sql import create_macro

    connection.execute(f"create schema if not exists {_NAMESPACE}")
    for name, text in _read_equations(connection).items():
        connection.execute(create_macro(parse_model(text), name, _NAMESPACE))


def build_model_files(connection: DuckDBPyConnection) -> dict[str, bytes]:
    """Return the content of `models/<study>_<model>.json` for each equation, by relative path."""
    equations = _read_equations(connection)
    return {f"{_NAMESPACE}/{name}.json": text.encode() for name, text in equations.items()}


def _read_equations(connection: DuckDBPyConnection) -> dict[str, str]:
    query = "select study, model, json from results.models where json is not null order by all"
    rows = connection.execute(query).fetchall()
    return {format_model_name(study, model): text for study, model, text in rows}
