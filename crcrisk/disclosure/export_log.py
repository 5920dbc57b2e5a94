"""The log of a project's exports, and the check against differencing two of them.

The log stores no person id. It summarises a cohort as the numbers of cases and non-cases in each
hash bucket of the id, which give a lower bound on the people by whom two cohorts differ.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from crcrisk.disclosure.policy import DisclosurePolicy
from crcrisk.errors import CrcriskError

LOG_NAME = "export_log.jsonl"
BUCKET_COUNT = 1024


class CohortSketch(BaseModel):
    """The cohort of one study, without its ids."""

    study: str
    cases: list[int]
    non_cases: list[int]
    purged_count: int
    """People who contributed to the results and were later purged from the cohort table."""

    @classmethod
    def from_buckets(
        cls, study: str, buckets: Iterable[tuple[int, int, int]], analysed_count: int
    ) -> Self:
        """Build a sketch from `buckets` of (index, cases, non-cases) and the results' size."""
        cases, non_cases = [0] * BUCKET_COUNT, [0] * BUCKET_COUNT
        for index, case_count, non_case_count in buckets:
            cases[index], non_cases[index] = case_count, non_case_count
        purged_count = max(analysed_count - sum(cases) - sum(non_cases), 0)
        return cls(study=study, cases=cases, non_cases=non_cases, purged_count=purged_count)

    def compute_min_difference(self, other: Self) -> int:
        """Return the fewest people who joined, left or changed outcome between this and `other`."""
        buckets = zip(self.cases, other.cases, self.non_cases, other.non_cases, strict=True)
        # A person whose outcome changes moves between the two counts of one bucket.
        moved = sum(max(abs(a - b), abs(c - d), abs(a - b + c - d)) for a, b, c, d in buckets)
        # The purged people may be those whom the other cohort has in addition.
        purged = abs(self.purged_count - other.purged_count)
        return max(abs(moved - purged), 1) if moved or purged else 0


class ExportRecord(BaseModel):
    """One line of the log."""

    exported_at: datetime
    release: str
    directory: str
    policy: DisclosurePolicy
    overrides: list[dict[str, Any]]
    cohorts: list[CohortSketch]


def read_export_log(path: Path) -> list[ExportRecord]:
    """Return the records of the log at `path`, oldest first."""
    lines = path.read_bytes().splitlines() if path.exists() else []
    try:
        return [ExportRecord.model_validate_json(line) for line in lines if line.strip()]
    except ValidationError:
        raise CrcriskError(
            f"{path} is damaged, so this export cannot be compared with earlier ones. Restore the "
            "file from a backup, or remove the line that is not valid."
        ) from None


def append_export_record(path: Path, record: ExportRecord) -> None:
    """Append `record` to the log at `path`."""
    with path.open("a", encoding="utf-8") as log:
        log.write(record.model_dump_json() + "\n")


def find_similar_exports(
    log: Sequence[ExportRecord],
    release: str,
    cohorts: Iterable[CohortSketch],
    policy: DisclosurePolicy,
) -> list[dict[str, Any]]:
    """Describe each export in `log` whose cohort is within a small count of one of `cohorts`.

    A `release` or a cohort that was exported before discloses no new difference.
    """
    if any(record.release == release for record in log):
        return []
    similar = []
    for cohort in cohorts:
        differences = [
            (record, cohort.compute_min_difference(earlier))
            for record in log
            for earlier in record.cohorts
        ]
        if all(difference for _, difference in differences):
            similar += [
                {
                    "study": cohort.study,
                    "earlier_release": record.release,
                    "earlier_export": f"{record.exported_at:%Y-%m-%d %H:%M} UTC",
                }
                for record, difference in differences
                if policy.is_small(difference)
            ]
    return similar
