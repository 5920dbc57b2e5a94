import numpy as np
import pandas as pd
import pytest

from crcrisk.errors import CrcriskError
from crcrisk.stats.absolute_risk import (
    HazardTable,
    build_time_grid,
    calibrate_baseline,
    find_starting_ages,
)
from crcrisk.stats.survival import FollowUp
from tests.unit.stats.survival_cases import compute_table_risk

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(40)


def test_population_rates_give_the_reference_risks_and_starting_ages(shared_data):
    rates = pd.read_csv(shared_data / "rates" / "us_seer18_2010_2015.csv")
    rates = rates.query("sex == 'male' and race == 'white'")
    population = HazardTable.from_rates(
        [*rates.age_from, 90], rates.colorectal, rates.competing_mortality
    )
    baseline = calibrate_baseline(population, 1.5**NODES, WEIGHTS)
    for horizon, expected in (
        (10, [0.002738, 0.006150, 0.013783]),
        (30, [0.012744, 0.028412, 0.062625]),
    ):
        risks = compute_table_risk(baseline, 1.5 ** np.array([-2, 0, 2]), start=50, horizon=horizon)
        assert risks == pytest.approx(expected, abs=1e-6)
    threshold = compute_table_risk(population, 1, start=50, horizon=10)
    assert threshold == pytest.approx(0.006669, abs=1e-6)
    ages = np.arange(45, 81)
    risks = compute_table_risk(baseline, 1.5 ** np.arange(-2, 3), start=ages[:, None], horizon=10)
    assert find_starting_ages(risks, ages, threshold).tolist() == [68, 60, 52, 46, 45]


def test_constant_rates_give_the_closed_form_and_nan_outside_the_table():
    table = HazardTable.from_rates([40, 47, 60], [0.01, 0.01], [0.02, 0.02])
    risks = compute_table_risk(table, 2, 3, start=[39, 42.5, 50, 51], horizon=10)
    expected = 0.02 / 0.08 * (1 - np.exp(-0.8))
    assert risks == pytest.approx([np.nan, expected, expected, np.nan], nan_ok=True)


def test_a_calibrated_baseline_reproduces_the_population_risk():
    population = HazardTable.from_rates([40, 60, 80], [0.001, 0.004], [0.005, 0.03])
    risks = compute_table_risk(
        calibrate_baseline(population, 2**NODES, WEIGHTS), 2**NODES, start=40, horizon=40
    )
    expected = compute_table_risk(population, 1, start=40, horizon=40)
    assert np.average(risks, weights=WEIGHTS) == pytest.approx(expected, rel=0.002)


def test_a_threshold_that_is_never_reached_gives_an_infinite_age():
    assert find_starting_ages([[0.1, 0.1], [0.3, 0.1]], [50, 51], 0.3).tolist() == [51, np.inf]


def test_the_time_grid_holds_the_horizons_and_no_individual_time():
    follow_up = FollowUp([61.37, 79.21], [1, 0], [40.63, 70.11])
    assert build_time_grid(follow_up, [5]).tolist() == list(range(40, 81))
    grid = build_time_grid(FollowUp(follow_up.time, follow_up.event), [1826.25, 3652.5])
    assert {0, 1826.25, 3652.5} <= set(grid) and np.diff(grid).min() > 90


def test_invalid_rates_are_rejected():
    with pytest.raises(CrcriskError, match="0 or more"):
        HazardTable.from_rates([40, 50], [-0.1], [0.1])
    with pytest.raises(CrcriskError, match="`edges` must increase"):
        HazardTable.from_rates([50, 40], [0.1], [0.1])
