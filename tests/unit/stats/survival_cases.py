"""Simulated competing risks with known hazards."""

import numpy as np
from scipy.special import expit

from crcrisk.stats.survival import FollowUp
from crcrisk.studies.modelling.baseline import BaselineHazards

OUTCOME_COEFFICIENTS = np.array([0.7, -0.4])
COMPETING_COEFFICIENTS = np.array([0.3, 0.5])
OUTCOME_RATE, COMPETING_RATE = 0.04, 0.05


def simulate_follow_up(seed, row_count=1000, decimals=None):
    """Return a design matrix and its follow-up. `decimals` rounds times up, to create ties."""
    rng = np.random.default_rng(seed)
    design = np.column_stack([rng.normal(size=row_count), rng.random(row_count) < 0.4])
    times = np.array([rng.uniform(0, 14, row_count), *rng.exponential(1 / compute_rates(design))])
    time = times.min(axis=0)
    if decimals is not None:
        time = np.ceil(time * 10**decimals) / 10**decimals
    return design, FollowUp(time, times.argmin(axis=0))


def compute_rates(design):
    ratios = np.exp([design @ OUTCOME_COEFFICIENTS, design @ COMPETING_COEFFICIENTS])
    return ratios * [[OUTCOME_RATE], [COMPETING_RATE]]


def compute_true_risk(design, horizon):
    outcome, competing = compute_rates(design)
    return outcome / (outcome + competing) * -np.expm1(-(outcome + competing) * horizon)


def compute_reference_risk(data):
    """Return the risk that survival_validation.json defines on `data`."""
    if "nodes" in data:
        return expit(-0.9 + 0.12 * data.nodes + 0.3 * data.obstruct + 0.004 * data.age)
    return expit(-4.6 + 0.07 * data.age + 0.3 * (data.sex == "M"))


def compute_table_risk(table, ratio, competing_ratio=1, *, start=0, horizon):
    """Return the risk that a model file gives with the `HazardTable` `table` as its baseline."""
    baseline = BaselineHazards(edges=table.times.tolist(), hazards=np.diff(table[1:]).T.tolist())
    arrays = np.array(np.broadcast_arrays(ratio, competing_ratio, start), dtype=float)
    *ratios, entry = arrays.reshape(3, -1)
    return baseline.compute_risk(np.array(ratios), np.array([1, 0]), entry, horizon).reshape(
        arrays.shape[1:]
    )
