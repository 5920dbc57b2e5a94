"""The rule for comparisons of two models, or of a model and a rule.

Three digits of a difference in rates, with its test, would determine the exact paired counts, so
each is recomputed from rounded counts.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from crcrisk.disclosure.estimates import (
    NET_BENEFIT_DIFFERENCE,
    PROCEDURES_SAVED,
    SIZE_COLUMNS,
    VALUE_COLUMNS,
    Estimates,
)
from crcrisk.disclosure.groups import CLASSIFIED_BY, Groups
from crcrisk.disclosure.policy import DisclosurePolicy, round_floats
from crcrisk.disclosure.rows import (
    REDACTED,
    Row,
    Rows,
    filter_rows,
    find_row,
    group_rows,
    is_number,
    redact_cells,
)
from crcrisk.disclosure.thresholds import read_cells
from crcrisk.stats.inference import Z_95
from crcrisk.studies.evaluation.paired import compare_decisions
from crcrisk.studies.evaluation.predictions import Predictions

_RULE_CELLS = "rule_cells"
_INPUTS_OF_METRIC = {
    **{metric: {"tp"} for metric in ("sensitivity_difference", "nri_events")},
    **{metric: {"fp"} for metric in ("specificity_difference", "nri_non_events")},
    **{metric: {"tp", "fp"} for metric in ("nri", PROCEDURES_SAVED)},
    **{
        metric: {"tp", "fp", _RULE_CELLS}
        for metric in ("overuse_difference", "underuse_difference")
    },
}
RECOMPUTED_METRICS = frozenset({*_INPUTS_OF_METRIC, NET_BENEFIT_DIFFERENCE})


class _PairedCounts(NamedTuple):
    """The cases, or the non-cases, by which classifier calls them positive."""

    both: int
    model_only: int
    rule_only: int
    neither: int

    def round_cells(self, policy: DisclosurePolicy) -> Self:
        """Round so that the margins equal the rule's rounded cells in the table of thresholds."""
        model_only, rule_only = map(policy.round_count, (self.model_only, self.rule_only))
        positive = policy.round_count(self.both + self.rule_only)
        negative = policy.round_count(self.neither + self.model_only)
        return type(self)(positive - rule_only, model_only, rule_only, negative - model_only)


@dataclass(frozen=True)
class Comparisons:
    """Redacts `comparisons` among one study's exact `tables`."""

    tables: dict[str, Rows]
    estimates: Estimates
    groups: Groups
    policy: DisclosurePolicy

    def redact_rows(self, disclosed_thresholds: Rows) -> Rows:
        disclosed, recomputed, paired = [], [], []
        for row in self.tables["comparisons"]:
            if row["metric"] not in RECOMPUTED_METRICS or self.estimates.is_small_sample(row):
                suppress = bool(
                    {row["model"], row["comparator"]} & self.estimates.cross_table_models
                )
                suppress_size = self.groups.is_near_duplicate(row)
                disclosed.append(
                    self.estimates.redact_row(row, suppress=suppress, suppress_size=suppress_size)
                )
            elif row["metric"] == NET_BENEFIT_DIFFERENCE:
                recomputed.append(self._round_net_benefit_difference(row))
            elif row["basis"] == "equal_sensitivity":
                is_small = self.policy.is_small(round(abs(row["estimate"] or 0) * row["n"] / 1000))
                recomputed.append(
                    redact_cells(self.estimates.adjust_rate(row), VALUE_COLUMNS * is_small)
                )
            else:
                paired.append(row)
        keys = ("model", "comparator", "split", "subgroup", "basis", "threshold")
        for rows in group_rows(paired, *keys).values():
            recomputed += self._compute_rounded_paired_metrics(rows, disclosed_thresholds)
        for row in recomputed:
            is_suppressed = self.groups.is_near_duplicate(row)
            is_suppressed |= self.groups.is_subgroup_suppressed(row["subgroup"])
            row = redact_cells(row, SIZE_COLUMNS * is_suppressed)
            disclosed.append(round_floats(self.policy.redact_counts(row, SIZE_COLUMNS)))
        return disclosed

    def _round_net_benefit_difference(self, row: Row) -> Row:
        """Round to steps of `round_to` true positives, and the limits outward."""
        step = self.policy.round_to / self.policy.round_count(row["n"])
        functions: dict[str, Callable[[float], int]] = {
            "estimate": round,
            "lower": math.floor,
            "upper": math.ceil,
        }
        rounded = {
            name: step * function(row[name] / step)
            for name, function in functions.items()
            if is_number(row[name])
        }
        return redact_cells(row, ("statistic", "p_value")) | rounded

    def _compute_rounded_paired_metrics(self, rows: Rows, disclosed_thresholds: Rows) -> Rows:
        first = rows[0]
        rule = find_row(
            self.tables["thresholds"], model=first["comparator"], split=first["split"], basis="rule"
        )
        # The rule's cells are unusable if they include people whom the model cannot score.
        rule = rule if rule and sum(read_cells(rule)) == first["n"] else None
        counts = _solve_paired_counts(rows, rule)
        if not counts or first.get("horizon"):
            return [redact_cells(row, VALUE_COLUMNS) for row in rows]
        redacted = {name for name, cells in counts.items() if self.policy.is_small(*cells)}
        redacted |= _find_redacted_margins(first, disclosed_thresholds)
        redacted |= set() if rule else {_RULE_CELLS}
        values = _compute_metrics(*(cells.round_cells(self.policy) for cells in counts.values()))
        return [
            redact_cells(row, VALUE_COLUMNS)
            if redacted & _INPUTS_OF_METRIC[row["metric"]]
            else row | values[row["metric"]]
            for row in rows
        ]


def _solve_paired_counts(rows: Rows, rule: Row | None) -> dict[str, _PairedCounts]:
    """Solve the cases (`tp`) and non-cases (`fp`) from the NRI. Without `rule`, `both` is 0."""
    cases, controls = rows[0]["events"], rows[0]["n"] - rows[0]["events"]
    counts = {}
    for cell, metric, total in (("tp", "nri_events", cases), ("fp", "nri_non_events", controls)):
        nri = find_row(rows, metric=metric)
        if not nri or not is_number(nri["upper"]):
            return {}
        net, se = nri["estimate"], (nri["upper"] - nri["estimate"]) / Z_95
        discordant = total * (total * se**2 + net**2)
        improved, worsened = (round((discordant + sign * net * total) / 2) for sign in (1, -1))
        model_only, rule_only = (improved, worsened) if cell == "tp" else (worsened, improved)
        both = rule[cell] - rule_only if rule else 0
        counts[cell] = _PairedCounts(
            both, model_only, rule_only, total - both - improved - worsened
        )
    return counts


def _find_redacted_margins(comparison: Row, disclosed_thresholds: Rows) -> set[str]:
    rows = filter_rows(disclosed_thresholds, split=comparison["split"])
    threshold = round_floats(comparison)["threshold"]
    subgroups = (comparison["subgroup"], f"{CLASSIFIED_BY}={comparison['comparator']}")
    margins = filter_rows(rows, model=comparison["comparator"], basis="rule", subgroup="all") + [
        row
        for row in filter_rows(rows, model=comparison["model"], threshold=threshold)
        if comparison["basis"].startswith(row["basis"]) and row["subgroup"] in subgroups
    ]
    return {cell for cell in ("tp", "fp") if any(row[cell] == REDACTED for row in margins)}


def _compute_metrics(cases: _PairedCounts, controls: _PairedCounts) -> dict[str, Row]:
    """Return the values of each metric in a synthetic sample of `cases` and `controls`."""
    patterns = np.array([[1.0] * 4 + [0.0] * 4, [1, 1, 0, 0] * 2, [1, 0, 1, 0] * 2])
    outcome, by_model, by_rule = patterns.repeat([*cases, *controls], axis=1)
    model, rule = (Predictions("", "rule", "", outcome, values) for values in (by_model, by_rule))
    records = compare_decisions(model, rule, "", 1, by_model == 1, seed=0)
    return {
        str(row["metric"]): {name: row.get(name) for name in VALUE_COLUMNS} for _, row in records
    }
