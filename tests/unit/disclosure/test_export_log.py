from collections import Counter
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crcrisk.disclosure.export_log import (
    CohortSketch,
    ExportRecord,
    append_export_record,
    find_similar_exports,
    read_export_log,
)
from crcrisk.disclosure.policy import DisclosurePolicy
from crcrisk.errors import CrcriskError

COHORT = {person: int(person % 10 == 0) for person in range(500)}


def build_sketch(outcomes, purged_count=0, bucket_count=1024):
    counts = Counter((person % bucket_count, outcome) for person, outcome in outcomes.items())
    buckets = [(index, counts[index, 1], counts[index, 0]) for index in range(bucket_count)]
    return CohortSketch.from_buckets("example", buckets, len(outcomes) + purged_count)


def build_record(release, outcomes):
    return ExportRecord(
        exported_at=datetime(2026, 1, 2, tzinfo=UTC),
        release=release,
        directory="out",
        policy=DisclosurePolicy(),
        overrides=[],
        cohorts=[build_sketch(outcomes)],
    )


def remove_people(count):
    return dict(list(COHORT.items())[count:])


@pytest.mark.parametrize(
    ("sketch", "is_similar"),
    [
        (build_sketch(COHORT), False),
        (build_sketch(remove_people(1)), True),
        (build_sketch(remove_people(7)), True),
        (build_sketch(remove_people(8)), False),
        (build_sketch(COHORT | {900: 0}), True),
        (build_sketch(remove_people(1) | {900: 1}), True),
        (build_sketch(remove_people(4) | dict.fromkeys(range(900, 904), 0)), False),
        (build_sketch(COHORT | {1: 1}), True),
        (build_sketch(COHORT, purged_count=1), True),
        (build_sketch(remove_people(1), purged_count=1), True),
    ],
)
def test_cohort_is_similar_if_one_to_seven_people_differ(sketch, is_similar):
    similar = find_similar_exports([build_record("a", COHORT)], "b", [sketch], DisclosurePolicy())
    assert [item["earlier_release"] for item in similar] == ["a"] * is_similar


def test_every_earlier_export_is_compared_and_a_repeated_cohort_is_allowed():
    log = [build_record("a", COHORT), build_record("b", remove_people(100))]
    cohorts, policy = [build_sketch(remove_people(1))], DisclosurePolicy()
    assert len(find_similar_exports(log, "c", cohorts, policy)) == 1
    assert (
        find_similar_exports([*log, build_record("c", remove_people(1))], "d", cohorts, policy)
        == []
    )


OUTCOMES = st.dictionaries(st.integers(0, 20), st.integers(0, 1))


@given(OUTCOMES, OUTCOMES)
def test_bound_never_exceeds_the_true_difference(first, second):
    expected = sum(first.get(person) != second.get(person) for person in first | second)
    sketches = (build_sketch(outcomes, bucket_count=4) for outcomes in (first, second))
    assert CohortSketch.compute_min_difference(*sketches) <= expected


def test_log_round_trips_and_a_damaged_log_stops_the_export(tmp_path):
    path, records = tmp_path / "log.jsonl", [build_record(name, COHORT) for name in "ab"]
    assert read_export_log(path) == []
    for record in records:
        append_export_record(path, record)
    assert read_export_log(path) == records
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(CrcriskError, match="is damaged"):
        read_export_log(path)
