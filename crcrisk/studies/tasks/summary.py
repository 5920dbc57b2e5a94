"""A study's row of `results.studies`, and the notes that concern the whole study."""

from collections.abc import Mapping
from typing import Any

from crcrisk.studies.results import FINAL, Records, build_note
from crcrisk.studies.tasks.data import AnalysisData

_EMPTY_COHORT = "Nobody is in the cohort. Its attrition table shows where people were excluded."


def summarize_study(
    data: AnalysisData,
    row: Mapping[str, Any],
    notes_table: str | None,
    alternative_labels: Mapping[str, str],
) -> Records:
    """Yield `row` with the study's status, and the rows of `notes_table`."""
    sampling = data.cohort.sampling
    notes: list[Any] = [
        build_note("sampling", f"{sampling.design}_sampling", "{note}", note=sampling.note)[1]
    ]
    if data.source.simulated:
        text = "The data are simulated, and every effect in them is planted."
        notes.append(build_note("simulated", "simulated", text)[1])
    if notes_table:
        notes += data.read_table(notes_table).to_dict("records")
    if data.cohort.rows.empty:
        notes.append(build_note("no_model", "empty_cohort", _EMPTY_COHORT)[1])
    yield from (("notes", note) for note in notes)
    for task in ("splits", f"fit_{FINAL}"):
        notes += data.read_records(task, "notes").to_dict("records")
    reasons = sorted({note["note"] for note in notes if note["topic"] == "no_model"})
    codes = {note.get("code") for note in notes}
    labels = [label for code, label in alternative_labels.items() if code in codes]
    yield (
        "studies",
        {
            **row,
            "status": "no_model" if reasons else "fitted",
            "skip_reason": " ".join(reasons) or None,
            "outcome_label": labels[0] if labels else row["outcome_label"],
        },
    )
