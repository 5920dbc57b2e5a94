"""Statistics of a table of levels by outcome, for recomputing them from rounded cells."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import xlogy

from crcrisk.disclosure.policy import DisclosurePolicy
from crcrisk.disclosure.rows import Row, is_number
from crcrisk.stats.inference import Estimate, compute_chi_squared_p_value, compute_wald_limits


class Level(NamedTuple):
    """One row of a cross-table."""

    cases: int
    controls: int

    def round_cells(self, policy: DisclosurePolicy) -> Self:
        return type(self)(*map(policy.round_count, self))


def compute_log_odds(*levels: Level) -> tuple[float, float]:
    """Return the log odds of one of `levels`, or the log odds ratio of two, and Woolf's SE.

    If a cell is empty, 0.5 is added to every cell, as Firth's fit does.
    """
    cells = np.array(levels, dtype=float)
    cells += 0.5 * (not cells.all())
    log_odds = np.log(cells[:, 0] / cells[:, 1])
    return float(log_odds[0] - log_odds[1:].sum()), math.sqrt((1 / cells).sum())


def estimate_table_auc(levels: Sequence[Level]) -> Estimate:
    """Return the AUC with DeLong's limits, for `levels` in ascending order of predicted risk."""
    cases, controls = np.array(levels, dtype=float).T
    if min(cases.sum(), controls.sum()) < 2:
        return Estimate(math.nan)
    case_placements = (controls.cumsum() - controls / 2) / controls.sum()
    control_placements = 1 - (cases.cumsum() - cases / 2) / cases.sum()
    auc = float(cases @ case_placements / cases.sum())
    variance = sum(
        counts @ (placements - auc) ** 2 / (counts.sum() - 1) / counts.sum()
        for counts, placements in ((cases, case_placements), (controls, control_placements))
    )
    return Estimate(*np.clip(compute_wald_limits(auc, math.sqrt(variance)), 0, 1).tolist())


def compute_independence_p_value(levels: Sequence[Level]) -> float:
    """Return the p-value of the likelihood-ratio test that `levels` share one risk."""
    observed = np.array(levels, dtype=float)
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / observed.sum()
    statistic = 2 * (xlogy(observed, observed) - xlogy(observed, expected)).sum()
    return compute_chi_squared_p_value(max(statistic, 0), len(levels) - 1)


def move_interval(row: Row, estimate: float, scale: float, name: str = "estimate") -> Row:
    """Return `row` with `estimate` in column `name`, and its limits `scale` times as distant."""
    prefix = "" if name == "estimate" else f"{name}_"
    limits = (
        column for column in (f"{prefix}lower", f"{prefix}upper") if is_number(row.get(column))
    )
    moved = {column: estimate + scale * (row[column] - row[name]) for column in limits}
    return row | moved | {name: estimate}
