"""Projects that `init` creates from a few CSV files, with tables built on demand."""

from crcrisk.engine.sql.database import fetch_rows
from crcrisk.engine.sql.parse_cache import parse_query
from crcrisk.project.init import init
from crcrisk.project.project import Project


def write_csv_files(directory, **files):
    directory.mkdir(exist_ok=True)
    for name, text in files.items():
        lines = (line.strip() for line in text.strip().splitlines())
        (directory / f"{name}.csv").write_text("\n".join(lines) + "\n")
    return directory


def load_project(directory, **sources):
    """Return a function that maps a query to its sorted rows: tuples, with dates as text."""
    builder = Project(init(directory / "project", **sources).root).builder
    builder.store.prepare_directories()

    def query_rows(select):
        tables = parse_query(select, "a test").inputs
        builder.build_and_check(tables)
        builder.attach_tables(tables)
        return [
            tuple(str(value) if hasattr(value, "year") else value for value in row.values())
            for row in fetch_rows(builder.connection, f"from ({select}) order by all")
        ]

    return query_rows


LOAD_REPORT = (
    "select kind, rows_read, rows_kept, withdrawn, unknown_person, unusable "
    "from records.load_report where kind not in ('codelist', 'withdrawals')"
)
