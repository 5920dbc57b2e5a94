import numpy as np
import pytest

from crcrisk.stats.incidence import estimate_cumulative_incidence, estimate_survival
from tests.unit.stats.reference_cases import assert_close, load_cases


def test_aalen_johansen_matches_survfit(shared_data):
    for case, data in load_cases(shared_data, "cumulative_incidence"):
        time, event = data[case["time_column"]], data[case["event_column"]]
        for cause in (1, 2):
            expected = case["expected"][f"cause_{cause}"]
            assert_close(
                np.transpose(estimate_cumulative_incidence(time, event, case["times"], cause)),
                [expected[key] for key in ("cif", "log_lower", "log_upper")],
                case["tolerance"]["abs"],
            )


def test_kaplan_meier_matches_survfit_and_complements_the_incidence_of_one_cause(shared_data):
    for case, data in load_cases(shared_data, "survival", required_field="survival"):
        if case["data"]:
            data = data if case["rows"] == "all" else data.query(case["rows"])
            data = data.assign(time=data.recur_days, event=data.recur)
        expected, tolerance = case["expected"], case["tolerance"]["abs"]
        arguments = data.time, data.event, case.get("times") or expected["time"]
        assert_close(
            np.transpose(estimate_survival(*arguments)),
            [expected[key] for key in ("survival", "log_lower", "log_upper")],
            tolerance,
        )
        incidence = np.transpose(estimate_cumulative_incidence(*arguments))[0]
        assert_close(1 - incidence, expected["survival"], tolerance)


def test_a_competing_event_is_not_censoring():
    # After one death and one censoring, the last two rows represent 3/4 of the cohort.
    estimates = estimate_cumulative_incidence([1, 2, 3, 4], [2, 0, 1, 0], [0, 2.9, 3, 9])
    assert [value.estimate for value in estimates] == pytest.approx([0, 0, 3 / 8, 3 / 8])


def test_curves_without_events_are_flat():
    assert estimate_cumulative_incidence([1, 2], [0, 2], [3])[0].estimate == 0
    assert estimate_survival([1, 2], [0, 0], [3]) == [(1, 1, 1)]
