"""The rule for two-by-two tables at thresholds."""

import math

from crcrisk.disclosure.cross_tables import move_interval
from crcrisk.disclosure.cuts import Rankings
from crcrisk.disclosure.groups import Groups
from crcrisk.disclosure.policy import DisclosurePolicy, round_floats
from crcrisk.disclosure.rows import Row, Rows, is_number, redact_cells
from crcrisk.stats.accuracy import ConfusionMatrix
from crcrisk.stats.inference import Estimate

_CLASSES = (("tp", "fn"), ("fp", "tn"))
_CELLS_OF_MEASURE = {
    "sensitivity": {"tp"},
    "specificity": {"fp"},
    **{measure: {"tp", "fp"} for measure in ("ppv", "npv", "net_benefit")},
}
# Of two thresholds with few people between them, the one with the lower number is disclosed.
_PRIORITIES = {"fixed": -1, "rule_sensitivity": 1}


def redact_thresholds(
    rows: Rows, rankings: Rankings, groups: Groups, policy: DisclosurePolicy
) -> Rows:
    """Round the cells of `rows`, recompute their rates, and redact a class with a small slice."""
    disclosed = []
    # The label of a subgroup of a few people may itself identify them.
    rows = [row for row in rows if not policy.is_small(sum(read_cells(row)))]
    for row in sorted(rows, key=lambda row: (_PRIORITIES.get(row["basis"], 0), row["threshold"])):
        cuts = rankings.get_cuts("thresholds", row, row["tp"] + row["fn"], row["fp"] + row["tn"])
        is_suppressed = groups.is_split_suppressed(row["split"])
        # The cells would give the size that secondary suppression removed from the metrics.
        is_suppressed |= not row["subgroup"].startswith("classified_by=") and (
            groups.is_subgroup_suppressed(row["subgroup"])
        )
        cells = {
            name
            for index, names in enumerate(_CLASSES)
            if is_suppressed or not cuts.add_class_cut(index, row[names[0]])
            for name in names
        }
        measures = [
            measure + suffix
            for measure, inputs in _CELLS_OF_MEASURE.items()
            for suffix in ("", "_lower", "_upper")
            if inputs & cells
        ]
        row = redact_cells(_compute_rounded_rates(row, policy), [*cells, *measures])
        disclosed.append(round_floats(policy.redact_counts(row, ["unclassified"])))
    return sorted(disclosed, key=lambda r: (r["model"], r["split"], r["subgroup"], r["threshold"]))


def adjust_net_benefit(row: Row, rounded: ConfusionMatrix, control_weight: float) -> Row:
    """Return `row` with its net benefit and limits moved to those of the `rounded` cells."""
    if not is_number(row["net_benefit"]):
        return row
    exact, threshold = read_cells(row), row["threshold"]
    before, after = (c.compute_net_benefit(threshold, control_weight) for c in (exact, rounded))
    odds = control_weight * threshold / (1 - threshold)
    variance, rounded_variance = (cells.tp + cells.fp * odds**2 for cells in (exact, rounded))
    scale = math.sqrt(rounded_variance / variance) if variance else 1
    # With a horizon the estimate is weighted for censoring, and differs from that of the cells.
    estimate = row["net_benefit"] + after - before if row.get("horizon") else after
    return move_interval(row, float(estimate), scale, "net_benefit")


def read_cells(row: Row) -> ConfusionMatrix:
    """Return the four counts of `row`."""
    return ConfusionMatrix(*(row[name] for name in ConfusionMatrix._fields))


def _compute_rounded_rates(row: Row, policy: DisclosurePolicy) -> Row:
    exact = read_cells(row)
    rounded = ConfusionMatrix(*map(policy.round_count, exact))
    weight = 1.0 if row.get("horizon") else _solve_control_weight(row)
    exact_rates = _compute_rates(exact, weight)
    row = adjust_net_benefit(row, rounded, weight)
    for name, rate in _compute_rates(rounded, weight).items():
        if not row.get("horizon"):
            row = row | dict(
                zip((name, f"{name}_lower", f"{name}_upper"), map(float, rate), strict=True)
            )
        elif is_number(row[name]):
            row = move_rate(row, name, rate.estimate - exact_rates[name].estimate)
    return row | rounded._asdict()


def move_rate(row: Row, name: str, shift: float) -> Row:
    """Return `row` with the proportion `name` and its limits moved by `shift`, within [0, 1]."""
    columns = (name, f"{name}_lower", f"{name}_upper")
    return row | {c: min(max(row[c] + shift, 0.0), 1.0) for c in columns if is_number(row.get(c))}


def _compute_rates(cells: ConfusionMatrix, control_weight: float) -> dict[str, Estimate]:
    return {
        "sensitivity": cells.sensitivity,
        "specificity": cells.specificity,
        "ppv": cells.compute_ppv(control_weight),
        "npv": cells.compute_npv(control_weight),
    }


def _solve_control_weight(row: Row) -> float:
    """Return the sampling weight of a control, solved from the exact predictive values of `row`."""
    if row["ppv"] is not None and row["tp"] and row["fp"]:
        return float(row["tp"] * (1 / row["ppv"] - 1) / row["fp"])
    if row["npv"] is not None and row["tn"] and row["fn"]:
        return float(row["fn"] / (1 / row["npv"] - 1) / row["tn"])
    # With an empty cell in each, the predictive values are 0 or 1 for any weight.
    return math.nan if row["ppv"] is None and row["npv"] is None else 1.0
