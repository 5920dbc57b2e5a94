"""Print a release's attrition, final models and test metrics."""

from pathlib import Path
from typing import Any

from crcrisk.display import format_estimate, print_table, sanitize_text
from crcrisk.engine.sql.database import Connection, fetch_rows
from crcrisk.engine.sql.quoting import quote_table_name
from crcrisk.project.paths import ProjectPaths
from crcrisk.project.summary import read_test_metrics, summarize_study
from crcrisk.studies.catalog import read_studies

_PRINTED_TOPICS = ("no_model", "no_score", "firth")
_PRINTED_METRICS = {"auc": "AUC", "adjusted_auc": "adjusted AUC"}


def print_summary(project: Path) -> None:
    """Print the main results of the current release of `project`."""
    with ProjectPaths.from_directory(project).releases.find_release().connect() as connection:
        notes = fetch_rows(connection, "from results.notes order by all")
        for text in {note["note"] for note in notes if note["topic"] == "simulated"}:
            print(f"\nSIMULATED DATA. {text}")
        # In reverse order, so that the first study stays on the screen.
        for study in reversed(read_studies(connection)):
            if study["status"] == "skipped":
                print(f"\nThe {study['study']} study is skipped. {study['skip_reason']}")
                continue
            print(f"\n== The {study['study']} study: {sanitize_text(study['title'])} ==\n")
            _print_cohort(connection, study)
            _print_coefficients(connection, study["study"])
            _print_discrimination(connection, study)
            for note in notes:
                if note["study"] == study["study"] and note["topic"] in _PRINTED_TOPICS:
                    print(f"\n  {sanitize_text(note['note'])}")


def _print_cohort(connection: Connection, study: dict[str, Any]) -> None:
    select = f"from {quote_table_name(study['attrition_table'])} order by step"
    if steps := fetch_rows(connection, select):
        rows = [("everyone", None, steps[0]["excluded"] + steps[0]["remaining"])] + [
            (
                step["reason"],
                step["excluded"] if step["applied"] else "not applied",
                step["remaining"],
            )
            for step in steps
        ]
        print_table(["Flow", "Excluded", "Remaining"], rows)
        print()
    summary = summarize_study(connection, study)
    incidence = "" if summary.incidence is None else f" ({summary.incidence:.2%})"
    print(f"  {summary.case_count:,} cases among {summary.person_count:,} people{incidence}")


def _print_coefficients(connection: Connection, study: str) -> None:
    select = (
        "from results.coefficients where study = ? and model = 'final' "
        "order by term <> 'intercept', term"
    )
    if terms := fetch_rows(connection, select, study):
        ratio = "hazard_ratio" if any(term.get("hazard_ratio") for term in terms) else "odds_ratio"
        rows = [
            (
                term["term"],
                f"{term['estimate']:.3f}",
                format_estimate(term[ratio], term[f"{ratio}_lower"], term[f"{ratio}_upper"], 2),
            )
            for term in terms
        ]
        print()
        heading = f"{ratio.replace('_', ' ').capitalize()} (95% limits)"
        print_table(["Final model", "Coefficient", heading], rows)


def _print_discrimination(connection: Connection, study: dict[str, Any]) -> None:
    method = "cross-validated on" if study["validation"] == "cross_validation" else "on"
    for row in read_test_metrics(connection, study):
        if name := _PRINTED_METRICS.get(row["metric"]):
            value = format_estimate(row["estimate"], row["lower"], row["upper"])
            horizon = f" at {row['horizon']:g} {study['time_unit']}" if row.get("horizon") else ""
            counts = f"{row['n']:,} people with {row['events']:,} cases"
            print(f"\n  Test {name} {value}{horizon}, {method} {counts}")
