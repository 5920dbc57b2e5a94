"""The cohort's SQL against a reference implementation for one person."""

import calendar
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple

import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from crcrisk.sources.vocabulary import HISTOLOGIES, SITES
from tests.spec.studies.specs import build_sql_tables

ADENOMAS = {"tubular", "tubulovillous", "villous", "adenoma"}
VILLOUS = {"tubulovillous", "villous"}
DISTAL = {"descending", "sigmoid", "rectosigmoid", "rectum"}
MIN_EXAMS = 2


class Polyp(NamedTuple):
    size_mm: float | None
    site: str | None
    histology: str | None
    dysplasia: str | None


class Exam(NamedTuple):
    day: date
    endoscopist: str | None
    polyps: list[Polyp]

    @property
    def has_adenoma(self):
        return any(polyp.histology in ADENOMAS for polyp in self.polyps)


@dataclass
class Person:
    born: date
    reported_polyps: bool | None
    exams: list[Exam]
    cancers: list[date | None]
    syndrome: bool


def add_months(day, months):
    year, month = divmod(12 * day.year + day.month - 1 + months, 12)
    return date(year, month + 1, min(day.day, calendar.monthrange(year, month + 1)[1]))


def find_baseline(person):
    return min((exam for exam in person.exams if exam.has_adenoma), default=None)


def list_polyps(person, first, last):
    return [p for exam in person.exams if first <= exam.day <= last for p in exam.polyps]


def is_advanced(polyp):
    large_or_high_grade = (polyp.size_mm or 0) >= 10 or polyp.dysplasia == "high"
    return polyp.histology in {*VILLOUS, "adenocarcinoma"} or (
        polyp.histology in ADENOMAS and large_or_high_grade
    )


def is_possibly_advanced(polyp):
    is_suspicious = polyp.size_mm is None or polyp.size_mm >= 10 or polyp.dysplasia == "high"
    return polyp.histology in {*ADENOMAS, None} and is_suspicious


def find_status(person):
    if not (baseline := find_baseline(person)):
        return "no_adenoma"
    month_6, month_30, month_66 = (add_months(baseline.day, n) for n in (6, 30, 66))
    earlier_polyps = list_polyps(person, date.min, month_6)
    if any(day is None or day <= month_6 for day in person.cancers) or any(
        polyp.histology == "adenocarcinoma" for polyp in earlier_polyps
    ):
        return "prior_crc"
    if person.syndrome:
        return "hereditary_syndrome"
    later = list_polyps(person, month_6 + timedelta(1), month_66)
    if any(map(is_advanced, later)) or any(day <= month_66 for day in person.cancers):
        return "case"
    if not any(month_30 <= exam.day <= month_66 for exam in person.exams):
        return "no_follow_up"
    return "outcome_unknown" if any(map(is_possibly_advanced, later)) else "control"


def summarize_adenomas(polyps):
    adenomas = [polyp for polyp in polyps if polyp.histology in ADENOMAS]
    possible = adenomas + [polyp for polyp in polyps if polyp.histology is None]
    sizes = [polyp.size_mm for polyp in adenomas]
    largest = max(size or 0 for size in sizes)
    sides = {p.site and ("distal" if p.site in DISTAL else "proximal") for p in adenomas}
    location = next(iter(sides)) if len(sides) == 1 else None
    kinds = {polyp.histology for polyp in possible}
    histology = "tubular" if kinds == {"tubular"} else None
    high_grade = False if all(p.dysplasia in ("none", "low") for p in possible) else None
    return {
        "adenoma_count": len(adenomas),
        "largest_size_mm": largest if None not in sizes or largest >= 10 else None,
        "location": "proximal_and_distal" if {"distal", "proximal"} <= sides else location,
        "histology": "villous" if kinds & VILLOUS else histology,
        "high_grade_dysplasia": any(p.dysplasia == "high" for p in adenomas) or high_grade,
    }


def compute_predictors(person, everyone):
    baseline = find_baseline(person)
    day, born = baseline.day, person.born
    signs = [bool(exam.polyps) for exam in person.exams if exam.day < day]
    signs += [person.reported_polyps] * (person.reported_polyps is not None)
    detections = [
        exam.has_adenoma
        for other in everyone
        for exam in other.exams
        if exam.endoscopist and exam.endoscopist == baseline.endoscopist and exam.day < day
    ]
    return {
        "age": day.year - born.year - ((day.month, day.day) < (born.month, born.day)),
        "earlier_polyps": any(signs) if signs else None,
        "adenoma_detection_rate": sum(detections) / len(detections)
        if len(detections) >= MIN_EXAMS
        else None,
        **summarize_adenomas(list_polyps(person, day, add_months(day, 6))),
    }


def sample_or_none(*values):
    return st.sampled_from([*values, *values, None])


POLYPS = st.builds(
    Polyp,
    sample_or_none(3.0, 5.0, 9.9, 10.0),
    sample_or_none(*SITES),
    sample_or_none(*["tubular"] * 9, *filter(None, HISTOLOGIES)),
    sample_or_none("none", "low", "low", "high"),
)


@st.composite
def draw_history(draw):
    start = draw(st.sampled_from([date(2010, 1, 15), date(2009, 8, 31), date(2012, 2, 29)]))
    near_a_boundary = st.builds(
        lambda months, days: add_months(start, months) + timedelta(days),
        st.sampled_from([30, 66, 6, 48, -12, 18]),
        st.integers(-1, 1),
    )
    days = {start, *draw(st.lists(near_a_boundary, min_size=1, max_size=3))}
    polyps = {day: st.lists(POLYPS, min_size=day == start, max_size=3) for day in sorted(days)}
    return Person(
        born=add_months(start, -720) + timedelta(draw(st.integers(-1, 1))),
        reported_polyps=draw(sample_or_none(True, False)),
        exams=[Exam(day, draw(sample_or_none("A", "B")), draw(polyps[day])) for day in polyps],
        cancers=draw(st.lists(near_a_boundary | st.none(), max_size=draw(st.integers(0, 9)) // 8)),
        syndrome=draw(st.integers(0, 9)) == 9,
    )


def build_records(people):
    events = [(i, day, "registry", "icd10", "C20") for i, p in people.items() for day in p.cancers]
    events += [(i, None, "gp", "read2", "PK60.") for i, p in people.items() if p.syndrome]
    exams = [(i, exam) for i, person in people.items() for exam in person.exams]
    reports = {True: "true", False: "false", None: None}
    return {
        "people": pd.DataFrame(
            [(i, p.born, reports[p.reported_polyps]) for i, p in people.items()],
            columns=["person_id", "birth_date", "earlier_polyps"],
        ),
        "events": pd.DataFrame(
            events, columns=["person_id", "event_date", "source", "system", "code"]
        ),
        "colonoscopies": pd.DataFrame(
            [(i, exam.day, exam.endoscopist) for i, exam in exams],
            columns=["person_id", "exam_date", "endoscopist_id"],
        ),
        "polyps": pd.DataFrame(
            [(i, exam.day, *polyp) for i, exam in exams for polyp in exam.polyps],
            columns=["person_id", "exam_date", *Polyp._fields],
        ),
    }


# A build takes far longer than a person, so there are few examples of many people.
@settings(max_examples=6, phases=[Phase.generate])
@given(st.lists(draw_history(), min_size=60, max_size=60))
def test_sql_agrees_with_one_person_at_a_time(case_runner, everyone):
    people = {f"p{number}": person for number, person in enumerate(everyone)}
    tables = ["surveillance.eligibility", "surveillance.predictors"]
    statuses, predictors = build_sql_tables(
        case_runner,
        build_records(people),
        tables,
        {"surveillance": {"detection_rate_min_exams": MIN_EXAMS}},
    )
    assert {row["person_id"]: row["status"] for row in statuses.to_pylist()} == {
        name: find_status(person) for name, person in people.items()
    }
    rows = {row["person_id"]: row for row in predictors.to_pylist()}
    assert rows.keys() == {name for name, person in people.items() if find_baseline(person)}
    for name, row in rows.items():
        expected = compute_predictors(people[name], everyone)
        assert {column: row[column] for column in expected} == pytest.approx(expected), people[name]
