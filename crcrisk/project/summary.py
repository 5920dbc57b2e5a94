"""Each study's cohort size and test metrics in a release."""

from dataclasses import dataclass
from typing import Any

from crcrisk.engine.release.releases import Release
from crcrisk.engine.sql.database import Connection, fetch_rows
from crcrisk.engine.sql.quoting import quote_identifier, quote_table_name
from crcrisk.studies.catalog import read_studies

_PLOTTED_METRICS = ("auc", "adjusted_auc", "calibration_slope", "observed_expected")


@dataclass(frozen=True)
class StudySummary:
    study: str
    person_count: int
    case_count: int
    test_metrics: dict[str, float]
    """The final model's estimates on all test rows, at the longest horizon, by metric name."""

    @property
    def incidence(self) -> float | None:
        return self.case_count / self.person_count if self.person_count else None


def read_built_studies(connection: Connection) -> list[dict[str, Any]]:
    """Return the rows of `results.studies` that have a cohort, in display order."""
    return [study for study in read_studies(connection) if study["status"] != "skipped"]


def summarize_study(connection: Connection, study: dict[str, Any]) -> StudySummary:
    """Count the cohort of `study`, a row of `results.studies`, and read its test metrics."""
    person_count, case_count = connection.execute(
        f"select count(*), count(*) filter ({quote_identifier(study['outcome_column'])} = 1) "
        f"from {quote_table_name(study['cohort_table'])}"
    ).fetchall()[0]
    metrics = {row["metric"]: row["estimate"] for row in read_test_metrics(connection, study)}
    return StudySummary(study["study"], person_count, case_count, metrics)


def read_test_metrics(connection: Connection, study: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the final model's rows of `results.metrics` for all test rows, sorted by horizon."""
    rows = fetch_rows(
        connection,
        "from results.metrics where study = ? and model = 'final' and split = 'test' "
        "and subgroup = 'all' and isfinite(estimate) order by metric desc",
        study["study"],
    )
    return sorted(rows, key=lambda row: row.get("horizon") or 0)


def read_study_summaries(release: Release) -> list[StudySummary]:
    """Summarize every study that has a cohort in `release`."""
    with release.connect() as connection:
        return [summarize_study(connection, study) for study in read_built_studies(connection)]


def read_summary_metrics(release: Release) -> dict[str, float]:
    """Return the numbers that Dagster plots over time, keyed by `study/name`."""
    metrics: dict[str, float] = {}
    for summary in read_study_summaries(release):
        values = {"people": summary.person_count, "cases": summary.case_count} | {
            name: value for name, value in summary.test_metrics.items() if name in _PLOTTED_METRICS
        }
        metrics |= {f"{summary.study}/{name}": value for name, value in values.items()}
    return metrics
