"""Explain one person's status in each study, and their predicted risk."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from crcrisk.api.query import open_release
from crcrisk.api.risk_contributions import RiskContributions, compute_contributions
from crcrisk.display import format_table, sanitize_text
from crcrisk.engine.sql.database import Connection, fetch_rows
from crcrisk.engine.sql.quoting import quote_table_name
from crcrisk.errors import CrcriskError
from crcrisk.project.paths import ProjectPaths
from crcrisk.project.summary import read_built_studies
from crcrisk.project.withdrawals import require_no_withdrawn_people

_PERSON_DATE_LABELS = {
    "recruited_on": "recruited",
    "lost_on": "lost to follow-up",
    "death_date": "died",
    "follow_up_end": "linked records end",
}
_RECORD_EVENTS = """
    select event_date, phenotype, concat_ws(' ', source, system, code, round(value, 2), unit)
    from phenotypes.events
    where person_id = $1 and phenotype not in ('colorectal_cancer_left', 'colorectal_cancer_right')
    union
    select start_date, 'registered with a GP', '' from records.registrations where person_id = $1
    union
    select end_date, 'registration ended', '' from records.registrations
    where person_id = $1 and end_date is not null
    union
    select exam_date, 'colonoscopy', '' from records.colonoscopies where person_id = $1
    union all
    select exam_date, 'polyp',
        concat_ws(', ', size_mm || ' mm', histology, site, 'dysplasia ' || dysplasia)
    from records.polyps where person_id = $1
"""
_RETAINED_RELATIVES = """
    select round(kinship, 3) from genetics.relatives
    where $1 in (person_id, relative_id)
        and if(person_id = $1, relative_id, person_id) in (select person_id from {})
    order by kinship desc
"""


@dataclass(frozen=True)
class TimelineEvent:
    event_date: date | None
    label: str
    detail: str = ""


@dataclass(frozen=True)
class StatusReason:
    """A fact that determines a status, with the date of the records behind it."""

    name: str
    description: str = ""
    record_date: date | None = None


@dataclass(frozen=True)
class StudyStatus:
    study: str
    status: str
    reasons: list[StatusReason]
    other_designs: dict[str, str]
    """The person's status under each of the study's other designs."""
    risk: RiskContributions | None
    """None outside the cohort, and when the final model is absent or has no equation."""


@dataclass(frozen=True, repr=False)
class Explanation:
    """One participant's record. It prints as `crcrisk explain` does."""

    person: dict[str, Any]
    """The person's row of `records.people`."""
    timeline: list[TimelineEvent]
    """Dated records, in order: `event_date`, `label` and `detail`."""
    studies: list[StudyStatus]
    """For each study, the `status`, its `reasons` and the `risk` by predictor."""

    def __repr__(self) -> str:
        prefixes = {"sex": "", "birth_date": "born ", "ancestry": "ancestry "}
        facts = [f"{p}{self.person[name]}" for name, p in prefixes.items() if self.person.get(name)]
        rows = [(e.event_date or "undated", e.label, e.detail) for e in self.timeline]
        blocks = [
            sanitize_text(", ".join(facts)),
            format_table(["Date", "Record", "Detail"], rows, "<<<")
            if rows
            else "This person has no dated or coded records.",
        ]
        for study in self.studies:
            others = "".join(
                f" ({status} under the design '{design}')"
                for design, status in study.other_designs.items()
            )
            blocks += [
                sanitize_text(f"== The {study.study} study: {study.status}{others} =="),
                "\n".join(self._format_reasons(study.reasons)),
                study.risk.format_text() if study.risk else "",
            ]
        return "\n\n".join(filter(None, blocks))

    def _format_reasons(self, reasons: list[StatusReason]) -> Iterator[str]:
        for reason in reasons:
            dated = f" {reason.record_date}." if reason.record_date else ""
            line = sanitize_text(f"{reason.name}:{dated} {reason.description}")
            yield textwrap.fill(line, 100, initial_indent="  ", subsequent_indent="    ")
            for event in self.timeline:
                if reason.record_date and event.event_date == reason.record_date:
                    yield sanitize_text(f"      {event.label}  {event.detail}").rstrip()


def explain(
    person_id: str, project: Path | str = ".", *, release: str | None = None
) -> Explanation:
    """Return the timeline of `person_id`, their status in each study, and their risk by predictor.

    The result is a participant's record, and is never logged. A `release` that has been purged,
    or that still contains anyone on a withdrawal list, is refused.
    """
    selected = ProjectPaths.from_directory(project).releases.find_release(release)
    if selected.manifest.purged:
        raise CrcriskError(f"Release {selected.id} has been purged, so it has no records to show.")
    require_no_withdrawn_people(project, selected)
    with open_release(selected) as connection:
        reader = _PersonReader(connection, str(person_id).strip())
        person = next(iter(reader.read_rows("records.people")), {})
        statuses = list(filter(None, map(reader.read_status, read_built_studies(connection))))
        if not person and not statuses:
            raise CrcriskError(
                "Nobody in this release has that id. People who have withdrawn are in no table."
            )
        rows = connection.execute(_RECORD_EVENTS, [reader.person_id]).fetchall()
    timeline = [TimelineEvent(*row) for row in rows] + [
        TimelineEvent(person[column], label)
        for column, label in _PERSON_DATE_LABELS.items()
        if person.get(column)
    ]
    timeline.sort(key=lambda event: (event.event_date or date.min, event.label, event.detail))
    return Explanation(person, timeline, statuses)


class _PersonReader:
    def __init__(self, connection: Connection, person_id: str) -> None:
        self._connection, self.person_id = connection, person_id
        self._builds = {
            row["table_name"]: row for row in fetch_rows(connection, "from meta.builds")
        }

    def read_rows(self, table: str | None) -> list[dict[str, Any]]:
        """Return the person's rows of `table`, or none if the release lacks that table."""
        if not table or not self._builds.get(table, {}).get("released"):
            return []
        select = f"from {quote_table_name(table)} where person_id::varchar = ?"
        return fetch_rows(self._connection, select, self.person_id)

    def read_status(self, study: dict[str, Any]) -> StudyStatus | None:
        """`study` is a row of `results.studies`."""
        if not (eligibility := self.read_rows(study["eligibility_table"])):
            return None
        other_designs = {
            row["design"]: row["status"]
            for row in self.read_rows(study["variants_table"])
            if row["design"] != study["variant"]
        }
        reasons = list(self._list_reasons(study, eligibility[0]))
        status, risk = eligibility[0]["status"], None
        if status in ("case", "control"):
            risk = compute_contributions(self._connection, study, self.person_id)
        return StudyStatus(study["study"], status, reasons, other_designs, risk)

    def _list_reasons(
        self, study: dict[str, Any], eligibility: dict[str, Any]
    ) -> Iterator[StatusReason]:
        for row in self.read_rows(f"{study['study']}.explanations"):
            yield StatusReason(row["reason"], row.get("description") or "", row.get("record_date"))
        if index_date := eligibility.get("index_date"):
            yield StatusReason("index date", record_date=index_date)
        for row in sorted(self.read_rows(study["exclusions_table"]), key=lambda row: row["step"]):
            if row.get("design", study["variant"]) == study["variant"]:
                build = self._builds.get(f"{study['study']}.excluded_{row['reason']}", {})
                yield StatusReason(row["reason"], build.get("description", ""), row["record_date"])
        if eligibility["status"] == "related":
            select = _RETAINED_RELATIVES.format(quote_table_name(study["cohort_table"]))
            rows = self._connection.execute(select, [self.person_id]).fetchall()
            kinships = ", ".join(str(row[0]) for row in rows)
            yield StatusReason("related", f"A relative stays in the cohort (kinship {kinships}).")
        for row in self.read_rows(study["cohort_table"]):
            if row[study["outcome_column"]] == 1:
                days = row.get(
                    study["time_column"] if study["time_unit"] == "days" else "days_to_event"
                )
                outcome_date = row.get("outcome_date")
                if index_date and days is not None:
                    outcome_date = index_date + timedelta(days)
                label = study["outcome_label"]
                yield StatusReason("outcome", f"{label[:1].upper()}{label[1:]}.", outcome_date)
