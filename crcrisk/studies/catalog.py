"""The rows of `results.studies`: what reports and commands know about each study."""

import json
from collections.abc import Collection
from typing import Any

from crcrisk.engine.sql.database import Connection, fetch_rows
from crcrisk.studies.results import FINAL
from crcrisk.studies.spec import StudySpec

_JSON_COLUMNS = ("horizons", "thresholds", "joined_tables", "parameters", "labels", "published")
_TABLE_COLUMNS = {
    "cohort_table": "cohort",
    "eligibility_table": "eligibility",
    "attrition_table": "attrition",
    "exclusions_table": "exclusions",
    "variants_table": "designs",
}


def describe_study(
    name: str, spec: StudySpec, tables: Collection[str], simulated: bool
) -> dict[str, Any]:
    """Return the study's row of `results.studies` without its status.

    `tables` holds the names of the tables that exist.
    """
    outcome, final = spec.outcome, spec.models[FINAL]
    design_values = {key: each.default for key, each in spec.design_parameters.items()}
    design_values |= spec.designs.get(spec.design or "", {})
    row = {
        "study": name,
        "position": spec.position,
        "title": spec.title,
        "description": spec.format_text(spec.description) or None,
        "population_label": spec.population,
        "procedure_label": spec.procedure,
        "outcome_label": outcome.label,
        "outcome_type": "time_to_event" if outcome.time else "binary",
        "outcome_column": outcome.case_column,
        "time_column": outcome.time,
        "event_column": outcome.event,
        "time_unit": outcome.time_unit if outcome.time else None,
        "outcome_window": spec.format_text(outcome.window) or None,
        "horizons": outcome.horizons,
        "thresholds": final.risk_thresholds,
        "sampling": spec.model.sampling,
        "prevalence": spec.model.prevalence,
        "validation": final.validation,
        "summary_metric": "adjusted_auc" if spec.model.adjust_for else "auc",
        "marker": spec.marker.column if spec.marker else None,
        "variant": spec.design,
        "joined_tables": spec.cohort.joins,
        "parameters": spec.parameter_values | design_values,
        "labels": spec.labels,
        "published": spec.published,
        "simulated": simulated,
    }
    for column, table in _TABLE_COLUMNS.items():
        row[column] = f"{name}.{table}" if f"{name}.{table}" in tables else None
    encoded = {key: json.dumps(row[key], default=str) for key in _JSON_COLUMNS}
    return row | {key: text for key, text in encoded.items() if row[key] is not None}


def decode_study(row: dict[str, Any]) -> dict[str, Any]:
    """Return `row` of `results.studies` with its JSON columns parsed."""
    return row | {key: json.loads(row[key]) for key in _JSON_COLUMNS if isinstance(row[key], str)}


def read_studies(connection: Connection) -> list[dict[str, Any]]:
    """Return the decoded rows of `results.studies` of a release, in display order."""
    names = connection.sql(
        "select table_schema || '.' || table_name from information_schema.tables "
        "where table_catalog = current_database()"
    )
    tables = {name for (name,) in names.fetchall()}
    if "results.studies" in tables:
        rows = fetch_rows(connection, "from results.studies order by position, study")
    else:
        rows = _reconstruct_studies(connection, tables)
    return [decode_study(row) for row in rows]


def _reconstruct_studies(connection: Connection, tables: set[str]) -> list[dict[str, Any]]:
    """Describe the studies of a release that predates `results.studies`, from its settings."""
    from crcrisk.studies.definition import load_definitions

    settings = {
        row["setting"]: json.loads(row["value"])
        for row in fetch_rows(connection, "from meta.settings")
    }
    rows = []
    for definition in load_definitions():
        name, spec = definition.name, definition.defaults
        notes = fetch_rows(connection, "from results.notes where study = ?", name)
        if not notes:
            continue
        topics = {note["topic"]: note["note"] for note in notes}
        parameters = {
            key: parameter.replace_default(settings.get(f"{name}.{key}", parameter.default))
            for key, parameter in spec.parameters.items()
        }
        updates = {"parameters": parameters, "design": settings.get(f"{name}.design")}
        row = describe_study(name, spec.model_copy(update=updates), tables, "simulated" in topics)
        labels = [
            label for code, label in spec.outcome.alternative_labels.items() if code in topics
        ]
        reason = topics.get("left_out") or topics.get("no_model")
        status = "skipped" if "left_out" in topics else "no_model" if reason else "fitted"
        is_case_control = "case-control" in topics.get("sampling", "")
        row |= {
            "status": status,
            "skip_reason": reason,
            "validation": "holdout",
            "sampling": "case_control" if is_case_control else "cohort",
            "prevalence": settings.get(f"{name}.model.prevalence"),
            "outcome_label": labels[0] if labels else spec.outcome.label,
            "joined_tables": json.dumps([each for each in spec.cohort.joins if each in tables]),
        }
        rows.append(row)
    return rows
