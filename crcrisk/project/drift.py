"""Checks that compare each study's size, incidence and calibration between two releases."""

from collections.abc import Callable

from crcrisk.engine.release.releases import Release
from crcrisk.project.summary import StudySummary, read_study_summaries

_MEASURES: dict[str, tuple[str, Callable[[StudySummary], float | None]]] = {
    "cohort_size_drift": ("cohort size", lambda study: study.person_count),
    "incidence_drift": ("incidence", lambda study: study.incidence),
    "calibration_drift": (
        "observed to expected ratio",
        lambda study: study.test_metrics.get("observed_expected"),
    ),
}
DRIFT_CHECKS = {
    name: f"Each study's {measure} is within `drift_tolerance` of the previous release."
    for name, (measure, _) in _MEASURES.items()
}
type DriftFindings = dict[str, list[str]]
"""The messages of each drift check, by its name. A check with none has passed."""


def detect_drift(previous: Release | None, current: Release, tolerance: float) -> DriftFindings:
    """Find the measures whose relative change since `previous` exceeds `tolerance`."""
    findings: DriftFindings = {name: [] for name in DRIFT_CHECKS}
    if previous is None:
        return findings
    summaries = {summary.study: summary for summary in read_study_summaries(current)}
    for before in read_study_summaries(previous):
        if (after := summaries.get(before.study)) is None:
            findings["cohort_size_drift"].append(
                f"the {before.study} study has no cohort, but had one in release {previous.id}."
            )
            continue
        for name, (measure, get_value) in _MEASURES.items():
            old, new = get_value(before), get_value(after)
            if old and new is not None and abs(change := new / old - 1) > tolerance:
                findings[name].append(
                    f"the {before.study} study's {measure} moved by {change:+.0%} since "
                    f"release {previous.id}."
                )
    return findings
