"""Which OMOP rows are the person's current findings, where they were recorded, and until when."""

import pytest

from tests.integration.sources.loaded_project import load_project, write_csv_files

# Each person has one row, and its expected source. Concept 11 is rectal bleeding.
VISITS = {
    "9202": "gp",
    "38004453": "gp",
    "32037": "hospital",
    "8971": "hospital",
    "8650": "hospital",
    "581476": "unknown",
    "44818519": "unknown",
    "0": "unknown",
}
TYPES = {"32817": "gp", "0": "gp", "32810": "unknown", "45905770": None}
# person_id, concept, value concept, source value, and the codes that remain.
OBSERVATIONS = [
    ("own", 12, "", "C18.9", ["363406005", "C189"]),
    ("relative", 4210989, 12, "C18.9", ["57177007"]),
    ("relative_z", 4210989, 12, "Z80.0", ["57177007", "Z800"]),
    ("history", 1340204, 12, "C18.9", []),
    ("other_context", 77, 12, "C18.9", []),
    ("absent", 12, 4132135, "C18.9", []),
]
CONCEPTS = """
    concept_id,vocabulary_id,concept_code,domain_id
    11,SNOMED,12063002,Condition
    12,SNOMED,363406005,Condition
    4210989,SNOMED,57177007,Observation
"""


def format_csv(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


def load_cdm(directory, period_ends, settings=None, **tables):
    files = {
        "person": format_csv(
            "person_id,gender_concept_id,year_of_birth", [(p, 8532, 1950) for p in period_ends]
        ),
        "observation_period": format_csv(
            "person_id,observation_period_start_date,observation_period_end_date",
            [(person_id, "2000-01-01", end) for person_id, end in period_ends.items()],
        ),
        "concept": CONCEPTS,
    }
    cdm = write_csv_files(directory / "cdm", **files, **tables)
    return load_project(directory, omop=cdm, settings={"omop": settings or {}})


@pytest.fixture(scope="module")
def query_rows(tmp_path_factory):
    conditions = [
        *((f"v{visit}", 11, "2010-01-01", 32817, f"v{visit}", "") for visit in VISITS),
        *((f"t{concept}", 11, "2010-01-01", concept, "", "") for concept in TYPES),
        ("preliminary", 12, "2010-01-01", 32817, "", 32899),
    ]
    person_ids = [row[0] for row in (*conditions, *OBSERVATIONS)] + ["anaemic"]
    return load_cdm(
        tmp_path_factory.mktemp("context"),
        dict.fromkeys(person_ids, "2020-12-31"),
        visit_occurrence=format_csv(
            "visit_occurrence_id,person_id,visit_concept_id",
            [(f"v{visit}", f"v{visit}", visit) for visit in VISITS],
        ),
        condition_occurrence=format_csv(
            "person_id,condition_concept_id,condition_start_date,condition_type_concept_id,"
            "visit_occurrence_id,condition_status_concept_id",
            conditions,
        ),
        observation=format_csv(
            "person_id,observation_concept_id,value_as_concept_id,observation_source_value,observation_date",
            [(*row[:4], "2010-09-01") for row in OBSERVATIONS],
        ),
        measurement="person_id,measurement_concept_id,measurement_date,value_as_number,unit_concept_id\n"
        "anaemic,40480067,2010-06-05,10200,8840",
    )


def test_only_a_recognised_context_is_primary_care(query_rows):
    expected = {f"v{visit}": source for visit, source in VISITS.items()}
    expected |= {f"t{concept}": source for concept, source in TYPES.items() if source}
    query = "select person_id, source from records.events where code = '12063002'"
    assert dict(query_rows(query)) == expected


def test_unknown_contexts_are_reported(query_rows):
    assert set(query_rows("from omop.unknown_contexts")) == {
        (0, 32817, 1),
        (581476, 32817, 1),
        (44818519, 32817, 1),
        (None, 32810, 1),
    }


@pytest.mark.parametrize(("person_id", "expected"), [(row[0], row[4]) for row in OBSERVATIONS])
def test_a_context_removes_the_finding_code(query_rows, person_id, expected):
    query = f"select code from records.events where person_id = '{person_id}' and code is not null"
    assert [code for (code,) in query_rows(query)] == expected


def test_only_a_current_diagnosis_is_a_cancer(query_rows):
    assert query_rows("select person_id from phenotypes.colorectal_cancer") == [("own",)]
    assert query_rows("select sum(not_current) from omop.mapping") == [(6,)]


def test_haemoglobin_in_mg_per_dl_is_converted(query_rows):
    assert query_rows("select person_id, g_dl from phenotypes.haemoglobin") == [("anaemic", 10.2)]


PERIOD_ENDS = {"a": "2010-06-05", "b": "2014-03-01", "c": "2020-12-31"}


@pytest.mark.parametrize(
    ("last_events", "settings", "expected"),
    [
        (PERIOD_ENDS, {}, ["2020-12-31"] * 3),
        (PERIOD_ENDS, {"coverage_end": "2019-06-30"}, ["2019-06-30"] * 3),
        (PERIOD_ENDS, {"period_end": "observation"}, list(PERIOD_ENDS.values())),
        (dict.fromkeys("abc", "2009-01-01"), {}, list(PERIOD_ENDS.values())),
    ],
)
def test_periods_that_end_at_the_last_event_do_not_end_follow_up(
    tmp_path, last_events, settings, expected
):
    conditions = format_csv(
        "person_id,condition_concept_id,condition_start_date",
        [(person_id, 11, day) for person_id, day in last_events.items()],
    )
    query_rows = load_cdm(tmp_path, PERIOD_ENDS, settings, condition_occurrence=conditions)
    actual = query_rows("select person_id, follow_up_end from records.people")
    assert [end for _, end in actual] == expected
