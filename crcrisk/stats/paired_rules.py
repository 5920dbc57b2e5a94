"""Paired comparison of two rules. A difference is `new` minus `old`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from crcrisk.stats.auc_bootstrap import RESAMPLES
from crcrisk.stats.inference import (
    Estimate,
    Floats,
    compute_chi_squared_p_value,
    compute_normal_p_value,
    compute_percentile_limits,
    compute_wald_limits,
)


class McNemar(NamedTuple):
    """McNemar's test. Both fields are NaN if the rules never disagree."""

    statistic: float
    p_value: float
    """With the continuity correction, as R gives by default."""


class Nri(NamedTuple):
    total: Estimate
    events: Estimate
    non_events: Estimate
    z: float
    p_value: float


class RuleComparison(NamedTuple):
    differences: dict[str, Estimate]
    """For each measure of `compute_rule_measures`, with percentile limits."""
    sensitivity_test: McNemar
    specificity_test: McNemar
    nri: Nri


def compute_mcnemar_test(only_new: int, only_old: int) -> McNemar:
    """Test the discordant counts: rows that are positive by only the new, or the old, rule."""
    discordant, difference = only_new + only_old, abs(only_new - only_old)
    if not discordant:
        return McNemar(np.nan, np.nan)
    statistic = max(difference - 1, 0) ** 2 / discordant
    return McNemar(statistic, compute_chi_squared_p_value(statistic, 1))


def estimate_nri(outcome: ArrayLike, new: ArrayLike, old: ArrayLike) -> Nri:
    """Estimate the net reclassification improvement from `old` to `new` (Pencina, 2008)."""
    is_case = np.asarray(outcome, dtype=bool)
    moves = np.sign(np.asarray(new, dtype=float) - np.asarray(old, dtype=float))

    def estimate_mean_gain(gains: Floats) -> tuple[float, float]:
        return (gains.mean(), gains.var() / len(gains)) if len(gains) else (np.nan, np.nan)

    events, event_variance = estimate_mean_gain(moves[is_case])
    non_events, non_event_variance = estimate_mean_gain(-moves[~is_case])
    total, se = events + non_events, np.sqrt(event_variance + non_event_variance)
    z = float(total / se) if se > 0 else np.nan
    parts = (
        compute_wald_limits(events, np.sqrt(event_variance)),
        compute_wald_limits(non_events, np.sqrt(non_event_variance)),
    )
    return Nri(compute_wald_limits(total, se), *parts, z, compute_normal_p_value(z))


def compute_rule_measures(
    tp: ArrayLike, fp: ArrayLike, fn: ArrayLike, tn: ArrayLike
) -> dict[str, Floats]:
    """Return measures by name. Overuse is 1 - PPV and underuse 1 - NPV, as in Liu 2016."""
    a, b, c, d = (np.asarray(cell, dtype=float) for cell in (tp, fp, fn, tn))
    with np.errstate(invalid="ignore"):
        return {
            "sensitivity": a / (a + c),
            "specificity": d / (b + d),
            "overuse": b / (a + b),
            "underuse": c / (c + d),
            "positives_per_1000": 1000 * (a + b) / (a + b + c + d),
        }


def compare_rules(
    outcome: ArrayLike, new: ArrayLike, old: ArrayLike, *, resamples: int = RESAMPLES, seed: int
) -> RuleComparison:
    """Compare the decisions `new` and `old`, with limits from `resamples` bootstrap samples."""
    y, by_new, by_old = (np.asarray(flags, dtype=bool) for flags in (outcome, new, old))
    cells = np.bincount(4 * y + 2 * by_new + by_old, minlength=8)
    # A bootstrap sample of rows is a multinomial draw over the eight cells.
    fractions = cells / max(len(y), 1)
    draws = np.random.default_rng(seed).multinomial(len(y), fractions, size=resamples)
    tables = np.vstack([cells, draws]).reshape(-1, 2, 2, 2)
    new_measures, old_measures = (
        compute_rule_measures(
            tp=rule[:, 1, 1], fp=rule[:, 0, 1], fn=rule[:, 1, 0], tn=rule[:, 0, 0]
        )
        for rule in (tables.sum(axis=3), tables.sum(axis=2))
    )
    differences = {
        measure: new_measures[measure] - old_measures[measure] for measure in new_measures
    }
    controls, cases = tables[0].tolist()
    return RuleComparison(
        {
            measure: compute_percentile_limits(difference[0], difference[1:])
            for measure, difference in differences.items()
        },
        compute_mcnemar_test(cases[1][0], cases[0][1]),
        compute_mcnemar_test(controls[1][0], controls[0][1]),
        estimate_nri(y, by_new, by_old),
    )
